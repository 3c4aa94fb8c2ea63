"""Translating with a pretrained model."""

import copy
import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import count, islice, takewhile
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from natlab.data.codec import Side
from natlab.engine.decode import batch_rows
from natlab.engine.device import Runtime
from natlab.engine.options import InferenceOptions
from natlab.engine.translator import Sources, Translation, Translator
from natlab.errors import UserError
from natlab.methods.base import Candidate
from natlab.pretrained.folder import OFFLINE, loading, read_config, read_folder
from natlab.pretrained.languages import code_ids
from natlab.pretrained.options import Decode

log = logging.getLogger(__name__)
LONGEST = 512  # source pieces, for a model that states no limit
# A search stops at so many times its source's length, plus so many. A vocabulary that was made for
# other languages spells a target in many pieces.
RATIO, SLACK = 3, 20
TAG = re.compile("<[^<>]+>")
SENTENCE_END = re.compile("(?<=[.!?…؟।])\\s+|(?<=[。\uff01\uff1f])")


class _Ending:
    """Ends each sentence at a limit of its own, so that it does not depend on its batch."""

    def __init__(self, limits: Tensor, ends: int | list[int]) -> None:
        self.limits, self.end = limits, ends if isinstance(ends, int) else ends[0]

    def __call__(self, written: Tensor, scores: Tensor) -> Tensor:  # [rows, time], [rows, vocab]
        ended = torch.full_like(scores[0], -torch.inf)
        ended[self.end] = 0
        return torch.where(self.limits[:, None] <= written.shape[1], ended, scores)


def _dtype(config: Any, precision: str, runtime: Runtime) -> torch.dtype:
    if precision == "int8":
        log.warning("int8 is for natlab's own models, so this pretrained one runs in fp32.")
    overflows = precision == "auto" and "t5" in config.model_type  # in fp16
    return torch.float32 if overflows or precision == "int8" else runtime.dtype(precision, False)


class PretrainedTranslator(Translator):
    batch_size: int = 1

    def __init__(self, folder: Path, inference: InferenceOptions, runtime: Runtime) -> None:
        self.runtime, self.batch_size, self.decode = runtime, inference.batch_size, Decode()
        prompt, self.languages = read_folder(folder)
        with loading(folder), torch.random.fork_rng(devices=[]):
            from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

            config = read_config(folder, folder)
            self.tokeniser = AutoTokenizer.from_pretrained(folder, **OFFLINE)
            self.model, found = AutoModelForSeq2SeqLM.from_pretrained(
                folder,
                dtype=_dtype(config, inference.precision, runtime),
                weights_only=True,
                output_loading_info=True,
                **OFFLINE,
            )
        if missing := sorted(found["missing_keys"]):  # which transformers would draw at random
            raise UserError(f"{folder} lacks {len(missing)} of its weights, such as {missing[0]}.")
        self.model.to(runtime.device).eval()
        self.prefix, self.special = prompt.prefix or "", set(self.tokeniser.all_special_tokens)
        self.positions = getattr(config, "max_position_embeddings", None) or 4 * LONGEST
        stated = self.tokeniser.model_max_length  # which is huge if it has none
        self.limit = min(self.positions, stated if stated < 1 << 20 else LONGEST)
        if len(self._encode("")) > self.limit // 2:
            raise UserError(f"The prefix takes over half of the model's {self.limit} pieces.")
        if prompt.codes.target:
            self.tokeniser.src_lang, self.tokeniser.tgt_lang = vars(prompt.codes).values()
            # The first mBART starts from the code. Later models write it as their first piece.
            starts = type(self.tokeniser).__name__ == "MBartTokenizer"
            role = "decoder_start_token_id" if starts else "forced_bos_token_id"
            code = code_ids(self.tokeniser)[prompt.codes.target]
            setattr(self.model.generation_config, role, code)

    def using(self, decode: Mapping[str, Any]) -> Self:
        other = copy.copy(self)
        other.decode = Decode(**decode)
        return other

    def batches(self, batches: Iterable[list[str]]) -> Iterator[list[Translation]]:
        numbers = count(1)
        for batch in batches:
            lines = list(map(self.sources, batch))
            for parts, number in zip(lines, numbers, strict=False):
                if len(parts) > 1:
                    log.warning(
                        f"Line {number} is over the model's {self.limit} pieces: "
                        "it is translated in parts."
                    )
            found = iter(self.search([part for parts in lines for part in parts]))
            yield [Translation(self.text(list(islice(found, len(parts)))), []) for parts in lines]

    def text(self, parts: Sources) -> str:
        # A model may write tabs and line breaks, which would break a corpus's files.
        return " ".join(" ".join(self._text(list(ids)) for ids in parts).split())

    def _plain(self, text: str) -> str:
        """In a user's text, </s> is text, and must not end the sentence."""
        return TAG.sub(lambda tag: f"< {tag[0][1:]}" if tag[0] in self.special else tag[0], text)

    def _encode(self, text: str) -> list[int]:
        return list(self.tokeniser(self.prefix + self._plain(text), verbose=False)["input_ids"])

    def _text(self, ids: list[int]) -> str:
        return str(self.tokeniser.decode(ids, skip_special_tokens=True))

    def sources(self, line: str) -> list[list[int]]:
        """An overlong line is cut after each sentence, and an overlong sentence in halves."""
        if not (line := line.strip()):
            return []
        if len(ids := self._encode(line)) <= self.limit or len(line) == 1:
            return [ids]
        if len(parts := list(filter(None, SENTENCE_END.split(line)))) == 1:
            half = len(line) // 2
            cut = max(line.rfind(" ", half // 2, half + 1), 0) or half
            parts = [line[:cut], line[cut:]]
        return [source for part in parts for source in self.sources(part)]

    def search(self, sources: Sources) -> list[list[int]]:
        return [best for (best,) in self._best(sources, 1)]

    def _best(self, sources: Sources, count: int) -> list[list[list[int]]]:
        order = sorted(range(len(sources)), key=lambda index: -len(sources[index]))
        outputs: dict[int, list[list[int]]] = {}
        while (done := len(outputs)) < len(order):
            batch = order[done : done + batch_rows(self.batch_size, len(sources[order[done]]))]
            with suppress(torch.OutOfMemoryError):
                rows = iter(self._generate([sources[n] for n in batch], count))
                outputs |= {index: list(islice(rows, count)) for index in batch}
                continue
            if len(batch) == 1:
                raise UserError("One sentence does not fit the GPU's memory. Narrow the beam.")
            self.batch_size //= 2
            log.warning(f"Out of GPU memory: the batch size is now {self.batch_size}.")
        return [outputs[index] for index in range(len(sources))]

    def _generate(self, sources: Sources, count: int) -> list[list[int]]:
        """The model's own settings hold, such as the pieces that it must never write."""
        device, beam = self.runtime.device, self.decode.beam
        rows = [torch.tensor(source) for source in sources]
        ids = torch.nn.utils.rnn.pad_sequence(rows, True, self.tokeniser.pad_token_id or 0)
        lengths = torch.tensor(list(map(len, sources)))
        limits = (RATIO * lengths + SLACK).clamp(max=self.positions - 1)
        settings = self.model.generation_config
        settings.num_beams, settings.do_sample, settings.num_return_sequences = beam, False, count
        settings.max_length, settings.max_new_tokens = int(limits.max()) + 1, None
        settings.length_penalty = self.decode.length_penalty if beam > 1 else None
        ending = _Ending(limits.repeat_interleave(beam).to(device), settings.eos_token_id)
        found = self.model.generate(
            input_ids=ids.to(device),
            attention_mask=(torch.arange(ids.shape[1]) < lengths[:, None]).long().to(device),
            logits_processor=[ending],
            return_dict_in_generate=False,
            trust_remote_code=False,
        )
        start, ends = self._frame()
        return [list(takewhile(lambda i: i not in ends, r[len(start) :])) for r in found.tolist()]

    def _frame(self) -> tuple[list[int], list[int]]:
        """The ids that every target is made to start with, and those that may end one."""
        settings = self.model.generation_config
        start, ends = settings.decoder_start_token_id, settings.eos_token_id
        given = [settings.bos_token_id if start is None else start, settings.forced_bos_token_id]
        return [i for i in given if i is not None], [ends] if isinstance(ends, int) else ends

    def candidates(self, sources: Sources, count: int) -> list[list[Candidate]]:
        found = zip(sources, self._best(sources, min(count, self.decode.beam)), strict=True)
        return [
            list(map(Candidate, rows, self.scores([source] * len(rows), rows)))
            for source, rows in found
        ]

    def target(self, line: str, number: int) -> list[int]:
        text = self._plain(line.strip())
        ids = self.tokeniser(text_target=text, add_special_tokens=False, verbose=False)["input_ids"]
        if len(ids) > (most := self.positions - len(self._frame()[0])):
            raise UserError(f"Line {number} of the target is over the model's {most} pieces.")
        return list(ids)

    @torch.no_grad()
    def scores(self, sources: Sources, targets: Sources) -> list[float]:
        """One pair at a time, as the model gives all its logits at once."""
        (start, ends), found = self._frame(), []
        for source, target in zip(sources, targets, strict=True):
            rows = source, [*start, *target], [*target, ends[0]]
            ids, read, wanted = (torch.tensor([row], device=self.runtime.device) for row in rows)
            logits = self.model(input_ids=ids, decoder_input_ids=read).logits[:, len(start) - 1 :]
            found.append(float(logits.float().log_softmax(-1).gather(2, wanted[..., None]).sum()))
        return found

    def drafts(self, source: Sequence[int]) -> list[str]:
        raise UserError("A pretrained model searches inside transformers, and cannot be traced.")

    def warm_up(self, blocks: Sequence[Sources]) -> None:
        for block in blocks:
            self.search(block)

    def route(self) -> str:
        return "transformers"

    def precision(self) -> str:
        return str(self.model.dtype).removeprefix("torch.")

    def split(self, line: str, side: Side) -> list[str]:
        text = {"text" if side == "source" else "text_target": line}
        ids = self.tokeniser(**text, add_special_tokens=False, verbose=False)["input_ids"]
        return list(self.tokeniser.convert_ids_to_tokens(ids))

    def join(self, pieces: Iterable[str]) -> str:
        pieces = list(pieces)
        ids = self.tokeniser.convert_tokens_to_ids(pieces)
        for piece, index in zip(pieces, ids, strict=True):
            if index in (None, self.tokeniser.unk_token_id) and piece != self.tokeniser.unk_token:
                raise KeyError(piece)
        return self._text(ids)
