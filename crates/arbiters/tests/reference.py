"""The outside references for interop.rs: the vendors' SDKs and scikit-learn.

It reads one JSON job on stdin and prints one JSON result.
"""

import json
import sys
from typing import Any

Job = dict[str, Any]


def gemini(job: Job) -> object:
    from google import genai
    from google.genai import types

    client = genai.Client(api_key=job["key"], http_options=types.HttpOptions(base_url=job["url"]))
    config = types.GenerateContentConfig(
        system_instruction=job["instructions"],
        max_output_tokens=16384,
        response_mime_type="application/json",
        response_json_schema=job["schema"],
    )
    reply = client.models.generate_content(model="m", contents=job["material"], config=config)
    return [reply.text, reply.model_version]


def anthropic(job: Job) -> object:
    from anthropic import Anthropic, transform_schema

    # The transform rewrites what the API does not support. Of ours it may drop only a `type` that an `enum` implies.
    plain = json.loads(json.dumps(job["schema"]), object_hook=lambda s: {"enum": s["enum"]} if "enum" in s else s)
    assert transform_schema(job["schema"]) == plain
    reply = Anthropic(api_key=job["key"], base_url=job["url"]).messages.create(
        model="m",
        max_tokens=16384,
        system=job["instructions"],
        messages=[{"role": "user", "content": job["material"]}],
        output_config={"format": {"type": "json_schema", "schema": job["schema"]}},
    )
    return ["".join(block.text for block in reply.content if block.type == "text"), reply.model]


def openai(job: Job) -> object:
    from openai import OpenAI

    reply = OpenAI(api_key=job["key"], base_url=job["url"]).chat.completions.create(
        model="m",
        messages=[{"role": "system", "content": job["instructions"]}, {"role": "user", "content": job["material"]}],
        response_format={
            "type": "json_schema",
            "json_schema": {"name": job["name"], "strict": True, "schema": job["schema"]},
        },
    )
    return [reply.choices[0].message.content, reply.model]


def sklearn(job: Job) -> object:
    import numpy as np
    from sklearn.calibration import _SigmoidCalibration  # type: ignore[import-untyped]
    from sklearn.metrics import brier_score_loss  # type: ignore[import-untyped]

    confidence, correct = np.array(job["labels"], dtype=float).T
    # This is what CalibratedClassifierCV(method="sigmoid") fits. Its curve is 1 / (1 + exp(a * x + b)).
    fit = _SigmoidCalibration().fit(confidence, correct)
    return [-fit.a_, -fit.b_, brier_score_loss(correct, confidence)]


if __name__ == "__main__":
    reference = {each.__name__: each for each in (gemini, anthropic, openai, sklearn)}[sys.argv[1]]
    json.dump(reference(json.load(sys.stdin)), sys.stdout)
