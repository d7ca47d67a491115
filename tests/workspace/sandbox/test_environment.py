import pytest

from terret.workspace.sandbox.environment import visible


@pytest.mark.parametrize(
    "variable",
    [
        "OPENAI_API_KEY=x",
        "github_token=x",
        "PGPASSWORD=x",
        "MYSQL_PWD=x",
        "AWS_SECRET_ACCESS_KEY=x",
        "SSH_AUTH_SOCK=/run/agent",
        "DATABASE_URL=postgres://me:pw@db/app",
        "CACHE=redis://:pw@db",
        "REMOTE=https://tok3n@example.test/repo",
        "ODBC=Server=db;Password=pw",
        "INNOCENT=known-value",
    ],
)
def test_what_looks_like_a_secret_is_withheld_unless_granted(variable):
    name, value = variable.split("=", 1)
    assert visible({name: value}, (), ["known-value"]) == {}
    assert visible({name: value}, (name,), ["known-value"]) == {name: value}


def test_ordinary_variables_pass():
    names = "PATH PWD OLDPWD GIT_AUTHOR_NAME TOKENIZERS_PARALLELISM KEYBOARD GIT_CONFIG_KEY_0 BYPASS"
    environ = dict.fromkeys(names.split(), "x") | {"DATABASE_URL": "postgres://app@localhost/app"}
    assert visible(environ, (), ()) == environ


def test_a_private_index_loses_its_login_and_keeps_its_address():
    environ = {"PIP_INDEX_URL": "https://me:pw@index.test/simple"}
    assert visible(environ, (), ()) == {"PIP_INDEX_URL": "https://index.test/simple"}


async def test_a_command_that_misses_a_variable_is_told_the_grant(box):
    box.environ["DB_PASSWORD"] = "pw"
    script = box.python("import os; print(os.environ['DB_PASSWORD'])")
    assert ["env(DB_PASSWORD)" in hint for hint in (await box.run(script)).hints] == [True]
    assert (await box.run(script, variables=["DB_PASSWORD"])).output == "pw\n"


async def test_caches_are_the_projects_own(box):
    await box.run('mkdir -p "$PIP_CACHE_DIR" "$npm_config_cache" "$CARGO_HOME"', installers=["cargo"])
    assert sorted(path.name for path in (box.home / "caches").iterdir()) == ["cargo", "npm", "pip"]


async def test_a_hidden_npmrc_still_chooses_the_registry(one_box):
    text = "registry=https://me:pw@npm.test/\n//npm.test/:_authToken=abc\n"
    npmrc = one_box.write(one_box.user / ".npmrc", text)
    outcome = await one_box.run('cat "$npm_config_userconfig"', hidden=[npmrc])
    assert outcome.output == "registry=https://npm.test/\n"
