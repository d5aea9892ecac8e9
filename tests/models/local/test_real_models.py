import pytest

from deskhand.models import local
from tests.models.local.support import answer, post, start

pytestmark = [pytest.mark.real_model, pytest.mark.timeout(1800)]

SMALLEST = local.LocalSpec(
    name="smollm2-135m",
    title="SmolLM2-135M-Instruct",
    weights="HuggingFaceTB/SmolLM2-135M-Instruct",
    pre_tokenizer="smollm",
)


def test_real_weights_are_fetched_converted_and_make_sense(cache):
    assert "Paris" in answer(start(SMALLEST), "What is the capital of France?", grammar=None)


def test_smollm3_closes_its_system_message_without_tools():
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]
    prompt = post(start("smollm3"), "/apply-template", messages=messages)["prompt"]
    assert "Be brief.\n\n<|im_end|>\n<|im_start|>user" in prompt
