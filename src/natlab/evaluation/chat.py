"""An OpenAI-style chat endpoint, asked from many threads under one cap on requests."""

import json
import logging
import random
import re
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from typing import Any

import openai

from natlab.errors import UserError

FIRST_WAIT, LONGEST_BACKOFF, LONGEST_WAIT = 0.5, 30, 120  # seconds
ADVICE = {
    400: "Check model, and that it accepts the temperatures and max_tokens.",
    401: "Check the key in the environment variable that key_variable names.",
    402: "The account's credit is spent. Add some.",
    403: "Check that the key may use this model.",
    404: "Check model and base_url, which usually ends in /v1.",
}
# How hosts say that they refuse one text, for what it says or for its length.
REFUSED_TEXT = re.compile(
    r"invalid_prompt|content_filter|content_policy|data_inspection|moderation"
    r"|context[ _](length|size|window)|above_max_length|prompt is too long",
    re.IGNORECASE,
)


def asked_wait(headers: Mapping[str, str]) -> float | None:
    """Seconds to wait, from a header that gives milliseconds, seconds or a date."""
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if (wait := float(headers[name]) / per_second) >= 0:
                return wait
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(headers.get("retry-after", "")):
            return max(0, mktime_tz(date) - time.time())
    return None


def _text(choice: dict[str, Any]) -> str | None:
    message = choice["message"]
    # A cut answer may end in the first digit of its score.
    if message.get("refusal") or choice.get("finish_reason") in ("length", "content_filter"):
        return None
    return message["content"] if isinstance(message.get("content"), str) else None


def _said(error: openai.APIStatusError) -> str:
    words = error.body.get("message") if isinstance(error.body, dict) else error.body
    return words if isinstance(words, str) else ""


def _complaint(error: openai.APIStatusError) -> str:
    """All that the server says against a request's content; nothing for other faults."""
    about_content = error.status_code in (400, 403, 413, 422)
    return f"{error.code} {error.type} {error.param} {_said(error)}" if about_content else ""


class Chat:
    """Once stopped, it starts no request; those under way still return their answers."""

    def __init__(
        self, url: str, key: str | None, *, max_requests: int, retries: int, timeout: float
    ) -> None:
        # The transport logs every request, with words of the server's that may hold the key.
        for name in ("httpx", "httpx2", "httpcore", "httpcore2"):
            logging.getLogger(name).setLevel(logging.WARNING)
        # The client's own retries and redirects would be requests that the cap never sees.
        self.client = openai.OpenAI(
            base_url=url,
            api_key=key or "none",
            max_retries=0,
            timeout=timeout,
            http_client=openai.DefaultHttpxClient(follow_redirects=False),
        )
        self.key, self.max_requests, self.retries = key, max_requests, retries
        self.requests = 0
        self.refusal: str | None = None  # how the latest text was refused
        self.takes_temperature: bool | None = None  # None until the server has shown it
        self.stopped, self.lock = threading.Event(), threading.Lock()

    def ask(self, prompt: str, temperature: float | None, **settings: Any) -> str | None:
        """The model's answer; None if it gave no whole one, or if the chat was stopped.

        Reasoning models refuse any temperature but their own, and are then asked without one.
        """
        if self.takes_temperature is False:
            temperature = None
        chosen = dict(settings)
        if temperature is not None:
            chosen["temperature"] = temperature
        for attempt in range(self.retries + 1):
            if not self._may_send():
                return None
            wait = None
            try:
                reply = self.client.chat.completions.with_raw_response.create(
                    messages=[{"role": "user", "content": prompt}], **chosen
                )
            except openai.APIStatusError as error:
                complaint = _complaint(error)
                if error.status_code == 413 or REFUSED_TEXT.search(complaint):
                    self.refusal = self._describe(error)
                    return None
                untried = temperature is not None and not self.takes_temperature
                if untried and "temperature" in complaint.lower():
                    self.takes_temperature = False
                    return self.ask(prompt, None, **settings)
                problem, wait = self._diagnose(error), asked_wait(error.response.headers)
            except openai.APITimeoutError:
                problem = "did not answer in time. Check base_url, or raise timeout."
            except openai.APIConnectionError:
                problem = "could not be reached. Check base_url, and that the server runs."
            else:
                if self.takes_temperature is None:
                    self.takes_temperature = True
                with suppress(ValueError, LookupError, TypeError, AttributeError):
                    return _text(json.loads(reply.text)["choices"][0])
                problem = "sent something other than a chat completion. Check base_url."
            if wait is None:
                wait = min(FIRST_WAIT * 2**attempt, LONGEST_BACKOFF) * random.uniform(0.75, 1)
            if wait > LONGEST_WAIT:
                raise UserError(f"The judge asks for a wait of {wait:,.0f} s. Run again later.")
            if attempt < self.retries:
                self.stopped.wait(wait)
        raise UserError(f"After {self.retries} retries, the judge {problem}")

    def _may_send(self) -> bool:
        with self.lock:
            if self.stopped.is_set():
                return False
            if self.requests == self.max_requests:
                raise UserError(
                    f"The judge was sent {self.requests:,} requests, retries included, which is "
                    "all that max_requests allows. Raise it, or run again."
                )
            self.requests += 1
            return True

    def _describe(self, error: openai.APIStatusError) -> str:
        problem = f"answered with HTTP {error.status_code}"
        # A 401 tends to quote a part of the key, which no replacing would find.
        if (words := _said(error)) and error.status_code != 401:
            words = words.replace(self.key, "[key]") if self.key else words
            problem += f" ({' '.join(words.split())[:300]})"
        return problem

    def _diagnose(self, error: openai.APIStatusError) -> str:
        """Describe a fault that may pass, and raise any other."""
        status, problem = error.status_code, self._describe(error)
        if "insufficient_quota" in (error.code, error.type):
            status = 402
        if status in (408, 409, 429) or status >= 500:
            return f"{problem}. Run again later, or lower concurrency."
        advice = ADVICE.get(status, "Check model and base_url.")
        raise UserError(f"The judge {problem}. {advice}") from None
