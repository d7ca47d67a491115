import json

import pytest

from terret.policy.secrets import Redactor, known_secrets

TOKEN = "f8Zk29xQ71mmPa04"


def test_secret_looking_variables_are_known_and_ordinary_values_are_not(tmp_path):
    secret = {"GITHUB_TOKEN": TOKEN, "db_password": "s3cr3t!pw", "AWS_SECRET_ACCESS_KEY": "/Ab3" + TOKEN * 2}
    ordinary = {
        "POSTGRES_PASSWORD": "postgres",
        "SECRET_KEY": "development",
        "API_KEY": "test",
        "OTHER_KEY": "your-api-key-here",
        "TOKEN_LIMIT": "100000000",
        "TOKENIZERS_PARALLELISM": "Enabled123",
        "GOOGLE_APPLICATION_CREDENTIALS": "/srv/keys/account.json",
        "SSH_AUTH_SOCK": "/run/agent.1",
        "GIT_AUTHOR_EMAIL": "me1@example.com",
        "DATABASE_URL": "postgres://postgres:postgres@localhost/db",
        "LOCAL": "ollama",
    }
    assert known_secrets(tmp_path, secret | ordinary, ["LOCAL"]) == secret


def test_a_providers_variable_and_a_password_in_a_url_are_secrets(tmp_path):
    environ = {"MY_LLM": TOKEN, "DATABASE_URL": "postgres://app:Xk29!!zzq@db/app"}
    assert known_secrets(tmp_path, environ, ["MY_LLM"]) == {"MY_LLM": TOKEN, "DATABASE_URL": "Xk29!!zzq"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
@pytest.mark.parametrize("line", ["A_TOKEN={}", "export A_TOKEN = '{}'", 'A_TOKEN="{}"', "A_TOKEN={} # 密钥"])
def test_env_files_are_read_as_people_save_them(tmp_path, encoding, line):
    (tmp_path / ".env.local").write_bytes(f"{line.format(TOKEN)}\r\n# 注释\r\nPORT=1\r\n".encode(encoding))
    (tmp_path / ".env.example").write_text("B_TOKEN=Zz81kq02LLm3\n")
    (tmp_path / ".env").mkdir()
    assert known_secrets(tmp_path, {}) == {"A_TOKEN": TOKEN}


def test_two_values_of_one_name_are_both_redacted(tmp_path):
    (tmp_path / ".env").write_text(f"A_TOKEN={TOKEN}-and-more\n")
    redact = Redactor(known_secrets(tmp_path, {"A_TOKEN": TOKEN}))
    assert redact(f"{TOKEN}-and-more, {TOKEN}.") == "[redacted A_TOKEN], [redacted A_TOKEN]."


def test_a_secret_is_redacted_inside_json_too():
    redact = Redactor({"PASSWORD": 'a"b\\c12345'})
    assert redact(json.dumps(['a"b\\c12345'])) == '["[redacted PASSWORD]"]'
    assert 'a"b\\c12345' in redact.marks
