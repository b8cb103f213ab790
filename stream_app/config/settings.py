"""Every setting, with its default. docs/configuration.md explains them."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, SecretStr, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from stream_app.config.model import ModelSettings, Sentinels, TimeFormat, TimeZone

MAX_MODELS = 100
MEGABYTE = 1 << 20
SHARED = ("timezone", "time_format", "missing")  # settings that may stand above all models
SECRETS = {"password", "key_password", "client_secret", "token"}

# By kafka.sasl: the settings that it needs, and those that it may have.
_LOGINS: dict[str | None, tuple[list[str], list[str]]] = {
    None: ([], []),
    **dict.fromkeys(["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"], (["username", "password"], [])),
    "OAUTHBEARER": (
        ["token_url", "client_id", "client_secret"],
        ["scope", "token_ca_file", "sasl_extensions"],
    ),
    "AWS_MSK_IAM": (["aws_region"], []),
}

TopicName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9._-]*$", max_length=200)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
DEFAULT_MODELS = [
    {"name": "density", "estimator": "density", "x": "x"},
    {"name": "regression", "estimator": "regression", "x": "x", "y": "y"},
]


class Section(BaseModel):
    """A table of settings. A secret `name` may be given as `name_file` instead."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _read_secrets(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        given = dict(given)
        for secret in SECRETS & cls.model_fields.keys():
            if path := given.pop(f"{secret}_file", None):
                try:
                    given[secret] = Path(path).read_text().rstrip("\r\n")
                except OSError as error:
                    raise ValueError(f'{secret}_file "{path}": {error.strerror}') from None
        return given


class KafkaSettings(Section):
    id: TopicName = "livecurve"
    start: Literal["earliest", "latest"] = "earliest"
    brokers: str = "localhost:9092"
    observations: TopicName = "observations"
    estimates: TopicName = "estimates"
    dead_letters: TopicName = "observations-dead-letters"
    shards: int = Field(default=16, ge=1, le=1024)
    replication: int | None = Field(default=None, ge=1)
    allow_compacted: bool = False
    key_format: Literal["auto", "text", "integer"] = "auto"
    session_seconds: Positive = 6

    tls: bool = False
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    key_password: SecretStr | None = None
    sasl: (
        Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"] | None
    ) = None
    username: str | None = None
    password: SecretStr | None = None
    token_url: str | None = None
    token_ca_file: Path | None = None
    client_id: str | None = None
    client_secret: SecretStr | None = None
    scope: str | None = None
    sasl_extensions: dict[str, str] = {}
    aws_region: str | None = None

    @model_validator(mode="after")
    def _has_one_whole_login(self) -> Self:
        needed, optional = _LOGINS[self.sasl]
        if not all(getattr(self, name) for name in needed):
            raise ValueError(f'sasl = "{self.sasl}" and {", ".join(needed)} go together')
        for sasl, (its_needed, its_optional) in _LOGINS.items():
            for name in {*its_needed, *its_optional} - {*needed, *optional}:
                if getattr(self, name):
                    raise ValueError(f'{name} goes with another sasl, such as sasl = "{sasl}"')
        url = urlsplit(self.token_url or "https://unused")
        local = url.scheme == "http" and url.hostname in ("localhost", "127.0.0.1", "::1")
        if not (url.hostname and (url.scheme == "https" or local)) or url.username:
            raise ValueError("token_url must begin with https://, and hold no login")
        return self

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        topics = [self.observations, self.estimates, self.dead_letters]
        topics += [self.routed, self.changelog, self.catalog]
        if repeated := {topic for topic in topics if topics.count(topic) > 1}:
            raise ValueError(f'topic "{repeated.pop()}" has two roles; give each its own name')
        return self

    @property
    def routed(self) -> str:
        return f"{self.id}-routed"

    @property
    def changelog(self) -> str:
        return f"{self.id}-state-changelog"

    @property
    def catalog(self) -> str:
        return f"{self.id}-models"

    @property
    def logs_in_by_token(self) -> bool:
        return self.sasl in ("OAUTHBEARER", "AWS_MSK_IAM")

    def transactional_id(self, shard: int) -> str:
        return f"{self.id}-shard-{shard}"


class SchemaRegistrySettings(Section):
    url: str | None = None
    ca_file: Path | None = None
    username: str | None = None
    password: SecretStr | None = None
    forbidden_is_unknown: bool = False


class SnapshotSettings(Section):
    every_seconds: Positive = 5
    per_interval: int = Field(default=50, ge=0)
    max_wait_seconds: float = Field(default=60, ge=0, allow_inf_nan=False)
    cpu_share: float = Field(default=1 / 3, gt=0, le=1)


class StateSettings(Section):
    data_dir: Path = Path("livecurve-data")
    cache_megabytes: int = Field(default=128, ge=1)
    pending_megabytes: Positive = 256
    journal_megabytes: Positive = 256
    max_keys: int = Field(default=1_000_000, ge=1)
    expire_seconds: Positive | None = None


class WebSettings(Section):
    host: str = "127.0.0.1"
    port: int = Field(default=6066, ge=0, le=65535)
    advertise: str | None = None
    token: SecretStr | None = None
    public: bool = False


class MetricsSettings(Section):
    max_keys: int = Field(default=200, ge=0)


class LogSettings(Section):
    level: Literal["debug", "info", "warning", "error"] = "info"
    format: Literal["text", "json"] = "text"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="LIVECURVE_", env_nested_delimiter="_", env_nested_max_split=1, frozen=True
    )

    timezone: TimeZone = "UTC"
    time_format: TimeFormat | None = None
    missing: Sentinels = ()
    kafka: KafkaSettings = KafkaSettings()
    registry: SchemaRegistrySettings = SchemaRegistrySettings()
    snapshots: SnapshotSettings = SnapshotSettings()
    state: StateSettings = StateSettings()
    web: WebSettings = WebSettings()
    metrics: MetricsSettings = MetricsSettings()
    log: LogSettings = LogSettings()
    model: list[ModelSettings] = Field(min_length=1, max_length=MAX_MODELS)

    @classmethod
    def settings_customise_sources(cls, *_: Any, **sources: Any) -> tuple[Any]:
        return (sources["init_settings"],)  # `load_settings` puts the variables in their place

    @model_validator(mode="before")
    @classmethod
    def _hand_down_to_models(cls, given: dict[str, Any]) -> dict[str, Any]:
        shared = {name: given[name] for name in SHARED if name in given}
        models = given.get("model", DEFAULT_MODELS)
        if not isinstance(models, list):
            raise ValueError("write each model as [[model]], with double brackets")
        return given | {"model": [shared | m if isinstance(m, dict) else m for m in models]}

    @model_validator(mode="after")
    def _names_are_distinct(self) -> Self:
        names = [model.name for model in self.model]
        if repeated := {name for name in names if names.count(name) > 1}:
            raise ValueError(f'two models are named "{repeated.pop()}"; rename one')
        return self
