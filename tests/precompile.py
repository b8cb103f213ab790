"""Fill numba's cache once, so that parallel tests and their workers do not each compile."""

from stream_app.config import model_settings
from stream_app.engine import check_models
from stream_app.engine.warm_up import warm_up
from tests.messages.fixtures.write import MODELS

if __name__ == "__main__":
    warm_up(check_models([model_settings(name="m", **model) for model in MODELS]))
