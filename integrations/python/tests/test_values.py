"""What a report says of results, usage and errors."""

import dataclasses
import os
import unittest
from unittest import mock

from lubdub._errors import describe
from lubdub._secrets import mask
from lubdub._values import MAX_TEXT, as_arguments, as_text
from lubdub._vendors import refusal_in, usage_in


@dataclasses.dataclass
class Page:
    rows: object = dataclasses.field(repr=False)


class Values(unittest.TestCase):
    def test_different_results_are_never_alike(self) -> None:
        long = "é" * MAX_TEXT
        results = [None, "", 1, [1], {"a": 1}, {1, 2}, b"\xff", b"\xfe", "\udc80", "\udc81", Page(1), Page(2), long, long + "."]
        texts = [as_text(result) for result in results]
        self.assertEqual(len(set(texts) - {None}), len(results))
        self.assertLessEqual(max(len(str(text).encode()) for text in texts), MAX_TEXT)

    def test_what_cannot_be_read_in_full_has_no_text(self) -> None:
        ring: list[object] = []
        ring.append(ring)
        for value in object(), Page(object()), iter([1]), ring, {(1, 2): 3}:
            self.assertIsNone(as_text(value))
            self.assertIsNone(as_arguments(value))

    def test_arguments_are_a_copy_that_json_can_carry(self) -> None:
        self.assertEqual(as_arguments({"a": (1, float("nan"))}), {"a": [1, "NaN"]})
        self.assertEqual(len(str(as_arguments({"a": "x" * MAX_TEXT}))), MAX_TEXT)


class Vendors(unittest.TestCase):
    def test_cached_tokens_are_apart_whoever_counted_them(self) -> None:
        want = {"input": 100, "cached": 600, "cache_write": 300, "output": 5}
        openai = {"cached_tokens": 600, "cache_write_tokens": 300}
        total = {"input_tokens": 1000, "output_tokens": 5}
        for usage in (
            want,
            {"prompt_tokens": 1000, "completion_tokens": 5, "prompt_tokens_details": openai},
            total | {"input_tokens_details": openai},
            {"input_tokens": 100, "output_tokens": 5, "cache_read_input_tokens": 600, "cache_creation_input_tokens": 300},
            total | {"input_token_details": {"flex": 400, "flex_cache_read": 600, "flex_cache_creation": 300}},
            total | {"input_token_details": {"cache_read": 600, "cache_creation": 0, "ephemeral_5m_input_tokens": 300}},
        ):
            self.assertEqual(usage_in(usage), want)
        self.assertEqual(usage_in({"input": -1, "output": "many", "cost_usd": float("inf")}), {})

    def test_only_a_vendors_error_has_a_status(self) -> None:
        fields = {"status_code": 429, "body": {"code": "slow_down"}}
        wrapped = RuntimeError("the step failed")
        wrapped.__cause__ = type("RateLimitError", (Exception,), fields | {"__module__": "openai"})("no")
        self.assertEqual(
            refusal_in(wrapped), {"status": 429, "error": 'RateLimitError: no {"code": "slow_down"}', "retry_after_seconds": None}
        )
        self.assertEqual(refusal_in(type("ToolError", (Exception,), fields)()), {})


class Secrets(unittest.TestCase):
    secret = "0123456789abcdefXYZ"

    def test_a_variables_secret_is_masked_everywhere(self) -> None:
        for name, value in ("A_KEY", self.secret), ("DATABASE_URL", f"postgres://me:{self.secret}@db/x"):
            with mock.patch.dict(os.environ, {name: value}):
                self.assertEqual(mask(f"<{self.secret}>"), f"<[{name}]>")

    def test_a_key_from_elsewhere_is_masked_in_errors_only(self) -> None:
        for form in "/v1?key={}&a=1", "b'Bearer {} '", "{{'x-api-key': '{}'}}", "no sk-ant-{}", "redis://:{}@host":
            text = form.format(self.secret)
            self.assertNotIn(self.secret, describe(ValueError(text)))
            self.assertEqual(mask(text), text)
