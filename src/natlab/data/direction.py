"""Whether a validation or test set is in the languages that its study says."""

from natlab.data.codec import Languages
from natlab.data.language import identifier
from natlab.data.language_codes import english_name, family, is_real, is_unspaced
from natlab.data.sets import TextSet
from natlab.data.words import count_words, unspaced_share
from natlab.errors import UserError

SAMPLE, LONGEST = 200, 500  # lines, and the characters of each that are read


def _sample(lines: list[str]) -> list[str]:
    written = [line[:LONGEST] for line in lines if line.strip()]
    return written[:: len(written) // SAMPLE + 1]


def likeliest_language(lines: list[str]) -> str:
    """A code. The identifier often takes Mandarin for another variety of Chinese."""
    seen = str(identifier().model.classify(" ".join(_sample(lines)))[0])
    return "zh" if family(seen) == "zh" else seen


def _is_in(lines: list[str], theirs: str, own: str) -> bool:
    """Whether most lines are in the language `theirs`, and hardly any could be in `own`."""
    if not (lines and is_real(theirs) and is_real(own)) or family(theirs) == family(own):
        return False
    check = identifier()
    labels, own_labels = check.labels(theirs), check.labels(own)
    led = [x for x, leader in zip(lines, check.leaders(lines), strict=True) if leader in labels]
    # A language that the identifier lacks may pass for its neighbour, so that is no proof.
    return sum(check.foreign(led, own_labels)) > len(lines) / 2


def _fits_better_swapped(sources: list[str], targets: list[str], languages: Languages) -> bool:
    """For a pair of which the identifier knows one language only: which side is more like it?"""
    codes = languages.source, languages.target
    if not (sources and targets and all(map(is_real, codes))) or len({*map(family, codes)}) < 2:
        return False
    check = identifier()
    for code, own, other in zip(codes, (sources, targets), (targets, sources), strict=True):
        labels = check.labels(code)
        ours, theirs = (
            sum(leader in labels for leader in check.leaders(side)) / len(side)
            for side in (own, other)
        )
        if len(own) >= 10 and ours < 0.2 and theirs > 0.8:
            return True
    return False


def _lacks_spaces(lines: list[str]) -> bool:
    """Chinese that a segmenter has split into words has them."""
    text = " ".join(lines)
    return unspaced_share(text) > 0.7 and count_words(text) > 1.5 * len(text.split())


def check_languages(name: str, text: TextSet, languages: Languages) -> list[str]:
    """Refuses what is plainly wrong, and gives a warning for each side that alone looks wrong."""
    source, target = languages.source, languages.target
    sources, references = _sample(text.sources or []), list(map(_sample, text.references))
    wrong = [("source", target, source)] * _is_in(sources, target, source)
    wrong += [("reference", source, target)] * any(_is_in(r, source, target) for r in references)
    looks = [
        f"Its {side} looks like {english_name(seen)}, not {english_name(own)}. "
        for side, seen, own in wrong
    ]
    direction = f"This study translates from {source} to {target}."
    if len(wrong) == 2 or any(_fits_better_swapped(sources, r, languages) for r in references):
        raise UserError(
            f"{name} seems to have source and target swapped. {''.join(looks)}{direction}"
        )
    spaced = not is_unspaced(target) and not languages.text.tokenised
    if spaced and any(map(_lacks_spaces, references)):
        seen = likeliest_language(references[0])
        raise UserError(
            f"{name} has a reference with no spaces between its words, but `target: {target}` "
            f"says that it has them, so BLEU would take each clause for a word. It looks like "
            f"{english_name(seen)}, whose code is {seen}. Give the right code, or name the script, "
            "as in `qaa-Thai`."
        )
    return [f"{name} may have a wrong file. {one}{direction}" for one in looks]
