"""What a language's code says about its text."""

UNSPACED = frozenset({"bo", "dz", "ja", "km", "lo", "my", "th", "yue", "zh"})
# Of the languages whose rules differ most from the defaults.
THREE_LETTERS = {
    "bod": "bo", "ces": "cs", "cmn": "zh", "deu": "de", "dzo": "dz", "eng": "en", "fra": "fr",
    "ita": "it", "jpn": "ja", "khm": "km", "kor": "ko", "lao": "lo", "mya": "my", "por": "pt",
    "ron": "ro", "rus": "ru", "spa": "es", "tha": "th", "zho": "zh",
}  # fmt: skip


def base_language(code: str) -> str:
    """`pt` for `pt-BR`, `PT_br` or `por`."""
    language = code.lower().replace("_", "-").partition("-")[0]
    return THREE_LETTERS.get(language, language)
