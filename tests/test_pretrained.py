"""Pretrained models, against transformers used as its model cards say."""

import logging
import shutil
from pathlib import Path
from types import SimpleNamespace

import pretrained_models as models
import pytest
import torch
from history import runs_in_mlflow
from inline import Inline, made
from safetensors.torch import load_file, save_file
from studies import Folder
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer
from transformers.models.nllb.tokenization_nllb import FAIRSEQ_LANGUAGE_CODES as NLLB

import natlab
from natlab.config import Study
from natlab.data.read import read_lines
from natlab.errors import UserError
from natlab.files import read_json, write_json
from natlab.pretrained.languages import closest
from natlab.publish.results import Results
from natlab.tables import read_table

LINES = ["a dog runs.", "no", "the cat sat."]
MODEL = Path("results/tiny/systems/x/model")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    root = tmp_path_factory.mktemp("pretrained")
    for name in ("t5", "marian", "nllb", "mbart", "m2m"):
        getattr(models, name)(root / name)
    models.marian(root / "en-fr", "fr", ())
    return root


@pytest.fixture
def study(tmp_path, monkeypatch, saved):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("natlab.engine.device._tune_cpu", lambda: None)  # it outlasts a test
    shutil.copytree(saved, "m")
    folder = Folder(tmp_path)
    texts = {name: folder.corpus(name, [(line, "ja") for line in LINES]) for name in ("v", "t")}
    train = folder.corpus("train", [("b" * n + " c", "d " * n + "e") for n in range(1, 6)])
    study = folder.study | {"source": "en", "target": "de", "train": train, "valid": texts["v"]}
    study["training"] |= {"updates": 2}
    return study | {"tests": {"test": texts["t"]}, "capture": False, "bpe": {"merges": 5}}


def with_system(study, **entry):
    return study | {"systems": {"x": entry}}


def by_the_model_card(folder, prefix, source, target, beam):
    tokeniser = AutoTokenizer.from_pretrained(folder, **({"src_lang": source} if source else {}))
    model = AutoModelForSeq2SeqLM.from_pretrained(folder)
    forced = {"forced_bos_token_id": tokeniser.convert_tokens_to_ids(target)} if target else {}
    for line in LINES:
        given = tokeniser(prefix + line, return_tensors="pt")
        limit = min(3 * given["input_ids"].shape[1] + 20, 2047 if folder == "m/t5" else 63)
        ends = {"max_length": limit + 1, "forced_eos_token_id": tokeniser.eos_token_id}
        ids = model.generate(**given, **forced, **ends, num_beams=beam)[0, 1 + len(forced) :]
        yield " ".join(tokeniser.decode(ids, skip_special_tokens=True).split())


@torch.no_grad()
def scored_by_transformers(folder, prefix, source, target, line, translation):
    """From the labels that it would train on, less a language's code, which is given."""
    languages = {"src_lang": source, "tgt_lang": target.strip("_")} if source else {}
    tokeniser = AutoTokenizer.from_pretrained(folder, **languages)
    given = tokeniser(prefix + line, text_target=translation, return_tensors="pt")
    log_probs = AutoModelForSeq2SeqLM.from_pretrained(folder)(**given).logits.log_softmax(-1)
    code = tokeniser.convert_tokens_to_ids(target) if target else -1
    return float(log_probs.gather(2, given.labels[..., None])[given.labels != code].sum())


@pytest.mark.parametrize(
    ("name", "card", "beam"),
    [
        ("t5", (models.PREFIX, None, None), 1),
        ("marian", (">>deu<< ", None, None), 2),
        ("nllb", ("", "eng_Latn", "deu_Latn"), 2),
        ("mbart", ("", "en_XX", "de_DE"), 1),
        ("m2m", ("", "en", "__de__"), 1),
    ],
)
def test_each_family_is_told_the_studys_languages(study, name, card, beam):
    expected = list(by_the_model_card(f"m/{name}", *card, beam))
    assert len(set(expected)) > 1
    text = MODEL.parent / "translations/test.txt"
    made(with_system(study, pretrained=f"m/{name}", decode={"beam": beam}), text)
    assert list(read_lines(text)) == expected
    shutil.rmtree("m")
    model = natlab.load(MODEL.parent)
    assert model.translate(["", LINES[1], " "], batch_size=1) == ["", expected[1], ""]
    assert model.join(model.split("a dog.", "target")) == "a dog."
    assert [row[0].text for row in model.nbest(LINES, beam)] == expected
    assert model.score(LINES[0], "a cat.") == pytest.approx(
        scored_by_transformers(MODEL, *card, LINES[0], "a cat."), abs=1e-3
    )
    if name != "t5":
        other = {"pretrained": str(shutil.copytree(MODEL, "m")), "codes": {"target": "fr"}}
        made(with_system(study, **other, decode={"beam": beam}), text)
        assert list(read_lines(text)) != expected


@pytest.mark.parametrize(
    ("wanted", "code"),
    {
        **{"de": "deu_Latn", "pt-br": "por_Latn", "zh": "zho_Hans", "zh-tw": "zho_Hant"},
        **{"chinese": "zho_Hans", "ar": "arb_Arab", "fa": "pes_Arab", "sw": "swh_Latn"},
        **{"ckb": "ckb_Arab", "ku": "kmr_Latn", "nb": "nob_Latn", "ace_arab": "ace_Arab"},
        **{"ja": "jpn_Jpan", "ko": "kor_Hang", "sr": "srp_Cyrl", "he": "heb_Hebr"},
    }.items(),
)
def test_a_language_finds_its_code(wanted, code):
    assert closest(wanted, NLLB, "target") == code


def test_a_language_is_never_guessed():
    assert closest("pt", ["pt_BR", "pt", "es"], "target") == "pt"
    assert closest("pt-br", ["pt_BR", "pt", "es"], "target") == "pt_BR"
    assert closest("zh", ["cmn", "cmn_Hans", "cmn_Hant", "yue"], "target") == "cmn_Hans"
    assert closest("de", ["de_DE", "en_XX"], "target") == "de_DE"
    for wanted, said in [("no", "several codes.*nno_Latn, nob_Latn"), ("hi-latn", "of hin_Deva")]:
        with pytest.raises(ValueError, match=said):
            closest(wanted, NLLB, "target")


def test_a_teacher_distils_in_shards_and_is_tuned_and_timed(study, publish):
    study["systems"] = {
        "kd": {"method": "nat", "distil_from": "x"},
        "x": {"pretrained": "m/marian", "distil": {"beam": 1}, "tune": {"beam": [1, 2]}},
        "greedy": {"weights_from": "x", "decode": {"beam": 1}},
    }
    study |= {"speed": {"sentences": 1, "runs": 2}, "inference": {"shortlist": 2}}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("natlab.stages.speed.STEADY", float("inf"))
        run = made(study)
    assert {"distil/x/0", "distil/x/1", "tune/x", "train/kd"} <= set(run.ran)
    folder = made(study, run.layout.distilled("x")).layout.distilled("x")
    sources, targets = (list(read_lines(folder / f"{s}.txt")) for s in ("source", "target"))
    assert len(sources) == 5 and targets == natlab.load(MODEL).translate(sources, beam=1)
    row = next(row for row in read_table(run.layout.table("speed")) if row["system"] == "greedy")
    assert (row["route"], row["precision"]) == ("transformers", "float32")
    assert Results(run.layout.settings).training_data("greedy") == "pretrained: m/marian"
    publisher, runs = publish(study)
    tags = {name: publisher.client.get_run(runs[name]).data.tags for name in ("x", "kd")}
    assert "tuned.beam" in tags["x"] and runs["x"] in tags["kd"]["mlflow.note.content"]
    stored = runs_in_mlflow(Path())["x"][1]
    assert (stored / "tuning.json").exists() and len(list(stored.glob("model/*"))) == 1

    Path("m/marian").rename("m/moved")
    study["systems"]["x"]["pretrained"] = "m/moved"
    assert made(study).ran == []
    study["systems"]["x"]["prefix"] = "a "
    with Inline(study) as run:
        assert "kd  prompt.prefix changed" in run.news.text([])


def test_an_overlong_line_is_translated_in_parts(study, caplog):
    made(with_system(study, pretrained="m/marian", decode={"beam": 1}), MODEL)
    model, parts = natlab.load(MODEL), ["a dog runs in the old park at noon.", "b" * 40]
    assert model.translate(" ".join(parts)) == " ".join(model.translate(parts))
    assert "Line 1 is over the model's 64 pieces" in caplog.text
    sources = model.translator(1, {}).sources("c" * 1000)
    assert max(map(len, sources)) <= 64 and sum(len(ids) - 3 for ids in sources) == 1000
    assert model.translator(1, {}).sources("a </s> b")[0].count(sources[0][-1]) == 1


@pytest.fixture
def hub(study, monkeypatch):
    """Its commits, each a folder; the last is the head."""
    commits = {"one": "m/t5"}

    def model_info(name, revision, timeout):
        sha = revision or list(commits)[-1]
        files = [SimpleNamespace(rfilename=file.name) for file in Path(commits[sha]).iterdir()]
        return SimpleNamespace(sha=sha, siblings=files)

    def download(name, file, revision):
        return f"{commits[revision]}/{file}"

    monkeypatch.setattr("huggingface_hub.model_info", model_info)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    return commits


def test_a_study_keeps_to_its_commit_until_it_names_another(study, hub):
    def translation(**entry):
        text = MODEL.parent / "translations/test.txt"
        made(with_system(study, pretrained="some/one", decode={"beam": 1}, **entry), text)
        return read_json(MODEL / "model.json")["facts"]["settings"]["commit"], text.read_text()

    first = translation()
    hub["two"] = models.t5(Path("m/newer"), seed=1)
    shutil.rmtree(MODEL.parent)
    assert first[0] == "one" and translation() == first
    commit, text = translation(revision="two")
    assert commit == "two" and text != first[1]


def test_a_failed_download_shows_no_token(study, monkeypatch, capsys):
    def refuse(*_, **__):
        logging.getLogger("client").warning("GET /model?signature=hf_secret")
        raise ValueError("Illegal header value 'Bearer hf_secret'")

    monkeypatch.setattr("huggingface_hub.model_info", refuse)
    with Inline(with_system(study, pretrained="some/one")) as run:
        assert not run.make(MODEL)
    said = run.layout.log("import_pretrained/x").read_text() + capsys.readouterr().err
    assert "Cannot download some/one" in said and "hf_secret" not in said


def test_a_models_own_code_is_neither_run_nor_kept(study):
    Path("m/t5/own.py").write_text("open('ran', 'w')")
    config = read_json(Path("m/t5/config.json")) | {"auto_map": {"AutoConfig": "own.Config"}}
    write_json(Path("m/t5/config.json"), config)
    made(with_system(study, pretrained="m/t5"), MODEL)
    natlab.load(MODEL, trust_code=True)
    for change in [{"model_type": "own"}, {"attn_implementation": "some/kernel"}]:
        write_json(MODEL / "config.json", config | change)
        with pytest.raises(UserError, match="natlab runs none"):
            natlab.load(MODEL)
    assert not Path("ran").exists() and not list(MODEL.glob("*.py"))


def test_older_weights_load_and_missing_ones_are_refused(study):
    made(with_system(study, pretrained="m/marian", decode={"beam": 1}), MODEL)
    expected, file = natlab.load(MODEL).translate("no"), Path("m/marian/model.safetensors")
    torch.save(weights := load_file(file), "m/marian/pytorch_model.bin")
    file.unlink()
    made(with_system(study, pretrained="m/marian", decode={"beam": 1}), MODEL)
    assert natlab.load(MODEL).translate("no") == expected
    save_file({k: v for k, v in weights.items() if "fc1" not in k}, MODEL / file.name)
    with pytest.raises(UserError, match="lacks 4 of its weights"):
        natlab.load(MODEL)


@pytest.mark.parametrize(
    ("entry", "target", "said"),
    [
        ({"pretrained": "m/en-fr"}, "de", "has French as its target, and the study has German"),
        ({"pretrained": "m/t5"}, "fr", "knows the directions en-de, and not en-fr"),
        ({"pretrained": "m/nllb"}, "cs", "has no code for Czech"),
        ({"pretrained": "m/t5", "codes": {"target": "de"}}, "de", "takes no language codes"),
    ],
)
def test_the_wrong_languages_stop_a_run_before_its_jobs(
    study, capsys, monkeypatch, entry, target, said
):
    monkeypatch.setattr("natlab.driver.run.preflight", lambda *_, **__: None)  # it is slow
    with Inline(with_system(study, **entry) | {"target": target}) as run, pytest.raises(SystemExit):
        run.start(None)
    assert said in capsys.readouterr().err


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ({"method": "at", "parents": {"init": "x"}}, "'x' is a pretrained model"),
        ({"method": "at", "prefix": "a"}, "prefix has no effect"),
        ({"pretrained": "m/t5", "training": {"lr": 1}}, "training has no effect"),
        ({"pretrained": "m/t5", "decode": {"iterations": 2}}, "iterations: unknown key"),
        ({"pretrained": "m/t5", "revision": "main"}, "is a folder"),
        ({"pretrained": "./m/t6"}, "there is no folder"),
        ({"pretrained": "m"}, "not a model that transformers has saved"),
    ],
)
def test_mistakes_are_refused_at_load(study, entry, said):
    with pytest.raises(UserError, match=said):
        Study(study | {"systems": {"x": {"pretrained": "m/t5"}, "y": entry}})
