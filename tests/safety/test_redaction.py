"""What counts as a secret, and what is left alone."""

import pytest

from gate.worker import redaction


@pytest.fixture
def redact(monkeypatch):
    def with_variables(text, **variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        redaction.forget_environment()
        return redaction.redact(text)

    yield with_variables
    monkeypatch.undo()
    redaction.forget_environment()


@pytest.mark.parametrize("name", ["HF_TOKEN", "AWS_SECRET_ACCESS_KEY", "PGPASSWORD", "db_pass", "OPENAI_KEY_2"])
def test_the_value_of_a_variable_that_is_named_like_a_secret_is_hidden(redact, name):
    assert redact("got 'hunter2' here", **{name: "hunter2"}) == "got '***' here"


@pytest.mark.parametrize(
    ("name", "value"),
    [("TOKENIZERS_PARALLELISM", "false"), ("MAX_TOKENS", "4096"), ("KEY_FILE", "model.pem"), ("MONKEY", "island")],
)
def test_a_setting_is_no_secret(redact, name, value):
    assert redact(f"it is {value}", **{name: value}) == f"it is {value}"


def test_a_part_of_a_long_secret_is_hidden_too(redact):
    key = "Qv7Lm2Xr9Tb4ZwHk3Jd8Np5Gs6Yc"
    assert redact(f"{key[:13]}... and ...{key[-12:]}", API_KEY=key) == "***... and ...***"


def test_the_password_in_a_variables_address_is_hidden_on_its_own(redact):
    assert redact("bad password p@ss w0rd", DATABASE_URL="postgres://app:p%40ss%20w0rd@db/x") == "bad password ***"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("https://me:p@ss@host/x", "https://me:***@host/x"),
        ("https://host/w.pt?X-Amz-Signature=0f9e8d&v=2", "https://host/w.pt?X-Amz-Signature=***&v=2"),
        ("['tool', '--api-key', 'abcdefgh12']", "['tool', '--api-key', '***']"),
        ("env DEPLOY_TOKEN=abcdefgh12 make", "env DEPLOY_TOKEN=*** make"),
        ("Authorization: Bearer abcdefgh12345", "Authorization: Bearer ***"),
        ("KeyError: 'jane.doe@corp.com'", "KeyError: '***'"),
    ],
)
def test_a_credential_is_known_by_its_form(redact, text, expected):
    assert redact(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "y = x@self.fc.weight",
        "q@k.mul(2)",
        "git@github.com:org/repo",
        "ssh://git@host/x",
        "logo@2x.png",
        "http://h:80/@",
    ],
)
def test_code_and_plain_addresses_stay(redact, text):
    assert redact(text) == text
