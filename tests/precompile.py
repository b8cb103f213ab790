"""Fill numba's cache once, so that parallel tests and their workers do not each compile."""

from stream_app.config import model_settings
from stream_app.engine import check_models
from stream_app.engine.warm_up import warm_up
from tests.messages.fixtures.write import MODELS

QUANTILE_MODELS = [
    {"estimator": "quantile-regression", "x": "a", "y": "y"},
    {"estimator": "quantile-regression", "x": ["a", "b"], "y": "y"},
]

if __name__ == "__main__":
    models = [model_settings(name="m", **model) for model in [*MODELS, *QUANTILE_MODELS]]
    warm_up(check_models(models))
