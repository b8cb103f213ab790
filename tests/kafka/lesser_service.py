"""The real commands on a real broker, whose list of requests is shortened as it arrives.

LACKING is a JSON object: the newest version that is left of each request, or -1, by its key.
"""

import json
import os

from aiokafka.protocol import admin

from stream_app.commands import main


def shorten(answer_class, newest):
    decode = answer_class.decode

    def decode_shortened(data):
        answer = decode(data)
        capped = [(k, old, newest.get(str(k), new)) for k, old, new in answer.api_versions]
        answer.api_versions = [(key, old, new) for key, old, new in capped if new >= 0]
        return answer

    answer_class.decode = decode_shortened


if __name__ == "__main__":
    for answer in {request.RESPONSE_TYPE for request in admin.ApiVersionRequest._CLASSES}:
        shorten(answer, json.loads(os.environ["LACKING"]))
    main()
