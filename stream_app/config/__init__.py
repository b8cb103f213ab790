"""Settings: a TOML file, overridden by LIVECURVE_* variables, overridden by flags."""

from stream_app.config.conditions import Interval
from stream_app.config.loading import load_settings, model_settings
from stream_app.config.model import ModelSettings
from stream_app.config.settings import KafkaSettings, Settings

__all__ = [
    "Interval",
    "KafkaSettings",
    "ModelSettings",
    "Settings",
    "load_settings",
    "model_settings",
]
