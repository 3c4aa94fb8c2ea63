"""Every named download: where it comes from, and what is known of its files."""

from collections.abc import Callable
from functools import partial

from natlab.data.downloads.by_mtdata import from_mtdata
from natlab.data.downloads.cognition import with_classes
from natlab.data.downloads.download import Download, File, Workspace
from natlab.data.downloads.iwslt import from_iwslt
from natlab.data.downloads.plain import from_archive, from_files, from_sacrebleu

GITHUB = "https://raw.githubusercontent.com"
MULTI30K = f"{GITHUB}/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw"
COGNITION = f"{GITHUB}/yafuly/CoGnition/66644ce44971ab7f86d4f9fe8eb34d095fc781f0"
DOMAINS = "https://files.ifi.uzh.ch/cl/archiv/2019/clcontra/opus_robustness_data_v2.tar.xz"

MTDATA = {
    "wmt16-en-ro": ["Statmt-europarl-7-ron-eng", "OPUS-setimes-v2-eng-ron"],
    "wmt14-en-de": [  # mtdata's recipe vaswani_etal_2017_ende
        "Statmt-commoncrawl_wmt13-1-deu-eng",
        "Statmt-europarl_wmt13-7-deu-eng",
        "Statmt-news_commentary_wmt18-13-deu-eng",
    ],
    "wmt21-de-en": [  # most of its recipe wmt22-deen, with WMT21's ParaCrawl; the largest last
        "Statmt-news_commentary-16-deu-eng",
        "Statmt-wikititles-3-deu-eng",
        "Statmt-europarl-10-deu-eng",
        "Tilde-rapid-2019-deu-eng",
        "Statmt-commoncrawl_wmt13-1-deu-eng",
        "Facebook-wikimatrix-1-deu-eng",
        "ParaCrawl-paracrawl-7.1-eng-deu",
    ],
}
SHA256 = {
    "multi30k-de-en/train.de.gz":
        "2c2b73fd2b548fbcde3a875e0a78d6ee94d498bfdee6bd3eae3945779e9ddf72",
    "multi30k-de-en/train.en.gz":
        "460a15fbd157e34a7a9957ee388c1ca247fe47af3ef25fb50442af6c274e0fc6",
    "multi30k-de-en/valid.de":
        "660e09eb7e1da2f856ea13ee5ad3cf6d36b3d5b0b733c857e94c5747a3dfc660",
    "multi30k-de-en/valid.en":
        "1f2a23d992769b5b3d209b0a10dd0b77c08cceb1f20dfb97ed0aafa49d107227",
    "multi30k-de-en/test2016.de":
        "4be6b5b3236b79c25475c6bb829800a7ce559e9ba7a1f6c2394fe4d40be46d16",
    "multi30k-de-en/test2016.en":
        "399a4382932c1aadd3ceb9bef1008d388a64c76d4ae4e9d4728c6f4301cac182",
    "cognition-en-zh/valid.en.gz":
        "a336ca17ddfb5f80d906fc3d0afa38c13688856a47009382451b62313a4c41e9",
    "cognition-en-zh/valid.zh.gz":
        "a9eaae6ba7a350ca9c43d97fd15b4aab4093fa612e908a2e4e7094a24e925c2e",
    "cognition-en-zh/test.en.gz":
        "243037e4bf1ab0e3d8b2116e75dac9579ec77ea6f9d15525e3b876ffbbd34257",
    "cognition-en-zh/test.zh.gz":
        "c64dd3ad84628a22ccdebe13146c5017a8256fb4c7a8e8d9c6921ae2e6b3fcbb",
    "cognition-en-zh/cg-test.en.gz":
        "66c5bb14ef107b8f459c5f49d9e4efe5bae426a5095b5cb4a651fd48a3d07ba6",
    "cognition-en-zh/cg-test.zh.gz":
        "b2f8493538eb4c8e3aecb077fa0e1492fc207ce5aea3ff14e80d777ab7de7b98",
    "cognition-en-zh/cg-test.compound.gz":
        "62184bdf2d0ea8de2201effe5b2e4fc01875807a8fa98208fc1b6806acf1fbee",
    "cognition-en-zh/lexicon.tsv":
        "5e7c515e40b53252f72c14500fa1d12f8cfc7b47634d055943bfc549c150a53b",
}  # fmt: skip

DOWNLOADS: dict[str, Download] = {}


def _file(path: str) -> File:
    return File(path, SHA256.get(path))


def _languages(name: str) -> list[str]:
    return name.partition("/")[0].split("-")[-2:]


def _add(
    name: str, make: Callable[[Workspace], None], lines: int | None = None, end: str = ".gz"
) -> None:
    texts = {language: _file(f"{name}.{language}{end}") for language in _languages(name)}
    DOWNLOADS[name] = Download(make, texts, lines)


def _add_files(name: str, url: str, lines: int, end: str = ".gz") -> None:
    urls = {language: url.format(language) for language in _languages(name)}
    _add(name, partial(from_files, urls), lines, end)


_add_files("multi30k-de-en/train", MULTI30K + "/train.{}.gz", 29_000)
_add_files("multi30k-de-en/valid", MULTI30K + "/val.{}.gz", 1_014, end="")
_add_files("multi30k-de-en/test2016", MULTI30K + "/test_2016_flickr.{}.gz", 1_000, end="")

for corpus, names in MTDATA.items():
    _add(f"{corpus}/train", partial(from_mtdata, names))
_add("wmt16-en-ro/dev", partial(from_sacrebleu, "wmt16/dev", "en-ro"), 1_999)
_add("wmt16-en-ro/test", partial(from_sacrebleu, "wmt16", "en-ro"), 1_999)
_add("wmt14-en-de/dev", partial(from_sacrebleu, "wmt13", "en-de"), 3_000)
_add("wmt14-en-de/test", partial(from_sacrebleu, "wmt14/full", "en-de"), 3_003)
# Sentences, like the test set. A data folder may still hold WMT20's paragraphs as dev.*.
DOWNLOADS["wmt21-de-en/dev"] = Download(
    partial(from_sacrebleu, "wmt19", "de-en"),
    {side: File(f"wmt21-de-en/newstest2019.{side}.gz") for side in ("de", "en")},
    2_000,
)
DOWNLOADS["wmt21-de-en/test"] = Download(
    partial(from_sacrebleu, "wmt21", "de-en"),
    {"de": File("wmt21-de-en/test.de"), "en": File("wmt21-de-en/test.ref-a.en")},
    1_000,
)

for domain in ("it", "koran", "law", "medical", "subtitles"):
    members = {side: f"opus_robustness_data/{domain}/test.{side}" for side in ("de", "en")}
    _add(f"multidomain-de-en/{domain}/test", partial(from_archive, DOMAINS, members))

# The sizes of train and valid follow from the tokeniser, by way of the length filter.
_add("iwslt14-de-en/train", partial(from_iwslt, "train"))
_add("iwslt14-de-en/valid", partial(from_iwslt, "valid"))
_add("iwslt14-de-en/test", partial(from_iwslt, "test"), 6_750)

_add_files("cognition-en-zh/train", COGNITION + "/data/train.{}", 196_246)
_add_files("cognition-en-zh/valid", COGNITION + "/data/valid.{}", 10_000)
_add_files("cognition-en-zh/test", COGNITION + "/data/test.{}", 10_000)
DOWNLOADS["cognition-en-zh/cg-test"] = Download(
    partial(
        with_classes,
        {
            "en": f"{COGNITION}/data/cg-test/cg-test.en",
            "zh": f"{COGNITION}/data/cg-test/cg-test.zh",
            "compounds": f"{COGNITION}/data/cg-test/cg-test.compound",
            "lexicon": f"{COGNITION}/eval/lexicon",
        },
    ),
    {side: _file(f"cognition-en-zh/cg-test.{side}.gz") for side in ("en", "zh")},
    10_800,
    cter={
        "compounds": _file("cognition-en-zh/cg-test.compound.gz"),
        "lexicon": _file("cognition-en-zh/lexicon.tsv"),
        "classes": _file("cognition-en-zh/atom-classes.tsv"),
    },
)
