import pytest

from accuracy_bot.records.config import MAX_CONFIG_BYTES, parse_config
from accuracy_bot.records.errors import InputError
from tests.builders import case

TEXT = """\
version: 1
mention: "@bot"
models: [dpn107, lcnet_050]
profiles:
  infer: {mode: inference, dtype: bfloat16, inductor_options: {a: 1e-3, b: 1}}
  train: {mode: training, dtype: amp_fp16}
overrides:
  - {model: dpn107, tolerance: 1e-2, inductor_options: {b: 2}}
  - {model: dpn107, profile: train, device: cuda, tolerance: 4e-2, reason: 2026-01-02}
"""


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace(": ", ":\xa0").encode(),
        TEXT.replace("4e-2", '"0.04"').encode(),
    ],
)
def test_the_way_that_a_config_is_saved_does_not_matter(data):
    assert parse_config(data, "config") == parse_config(TEXT.encode(), "config")


def test_profiles_then_overrides_in_order():
    config = parse_config(TEXT.encode(), "config")
    assert config.settings_for(case()).inductor_options == {"a": 0.001, "b": 2}
    assert config.limits_for(case(profile="train", mode="training")).tolerance == 0.04
    assert config.limits_for(case(profile="train", device="xpu")).tolerance == 0.01
    assert config.limits_for(case("lcnet_050")).tolerance == 0.001
    assert config.limits_for(case("lcnet_050", "train", mode="training")).tolerance == 0.01


ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(
    f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(40)
)
LONG_ALIAS = f"target: &a {'x' * 100_000}\nmodels: [{'*a, ' * 200}]"
LONG_KEY = f"profiles:\n  ? {'x' * 100_000}\n  : {dict.fromkeys(range(200), 1)}"


def test_aliases_in_ordinary_use_are_read():
    rest = "".join(f"  - {{<<: *first, model: m{index}}}\n" for index in range(1000))
    text = f"overrides:\n  - &first {{model: a, tolerance: 0.1, reason: {'x' * 2000}}}\n{rest}"
    assert parse_config(text.encode(), "config").limits_for(case("m999")).tolerance == 0.1


def test_parsing_stops_at_the_limit_on_values(monkeypatch):
    monkeypatch.setattr("accuracy_bot.records.yaml_text.MAX_VALUES", 10)
    with pytest.raises(InputError, match="more than 10 values"):
        parse_config(b"models: [" + b"a, " * 20 + b"}", "config")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT.replace('"@bot"', "@bot"), r'line 2: .*Put it in quotes: "@bot"'),
        (TEXT + "models: [a]\n", "line 10: duplicate key 'models', first set on line 3"),
        (TEXT.replace("models", "modles"), "line 3, modles: unknown key. Did you mean 'models'"),
        (TEXT.replace("tolerance: 4", "tolerence: 4"), r"line 9, overrides\[1\].*mean 'tolerance'"),
        (TEXT.replace("dtype: amp", "dtpye: amp"), r"line 6, profiles.train.dtpye.*mean 'dtype'"),
        (TEXT.replace("bfloat16", "bf16"), "line 5.*Did you mean .*'bfloat16'"),
        (TEXT.replace("profile: train", "profile: trian"), "line 9.*Did you mean 'train'"),
        (TEXT.replace("4e-2", "true"), "line 9.*expected a number"),
        (TEXT.replace("4e-2", "-1"), "line 9.*greater than or equal to 0"),
        (TEXT.replace("4e-2", ".inf"), "line 9.*finite"),
        (TEXT.replace("lcnet_050", "dpn107"), "line 3.*listed twice"),
        (TEXT.replace("[dpn107, lcnet_050]", "dpn107"), "line 3.*expected a list"),
        (TEXT.replace("  infer", "\tinfer"), "line 5.*Use spaces"),
        (TEXT.replace("version: 1", "version: 2"), "Upgrade accuracy-bot"),
        (TEXT.replace("version: 1", 'version: "1"'), "line 1, version: should be 1"),
        ("overrides: [{model: a, accept: fail_accuracy}]", "needs a reason"),
        (TEXT + "device: cdua", "line 10, device: unknown device. Did you mean 'cuda'"),
        (TEXT + "rule: torch", "line 10, rule.*Did you mean 'pytorch'"),
        ("# nothing", "is empty"),
        ("- a", "expected `key: value` pairs"),
        pytest.param(ALIAS_BOMB, "Use fewer aliases", id="alias bomb"),
        pytest.param(LONG_ALIAS, "16,000,000 characters", id="a long string, aliased"),
        pytest.param(LONG_KEY, "16,000,000 characters", id="a long key over many errors"),
        pytest.param("version: 1" + ":1" * 1000, "line 1: this number is too long", id="base 60"),
        pytest.param("a: &a [*a]", "Use fewer aliases", id="cycle"),
        pytest.param("#" * (MAX_CONFIG_BYTES + 1), "limit of 1 MiB", id="oversized"),
    ],
)
def test_an_error_names_the_file_the_place_and_the_fix(text, message):
    with pytest.raises(InputError, match=rf"^accuracy\.yml.*{message}"):
        parse_config(text.encode(), "accuracy.yml")
