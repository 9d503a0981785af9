import asyncio
import json
import struct

import numpy as np
import pytest

from nightschool.components.versions import Version
from nightschool.config import AgentConfig
from nightschool.envs.runner import ReferenceRunner
from nightschool.errors import BadInput, RunFailed
from nightschool.llm.local.server import serving
from nightschool.llm.local.weights import gguf_file
from nightschool.llm.model import Model, connect
from nightschool.traces.trace import Trace
from tests.harness.driver import memory
from tests.support.server import call
from tests.support.workspaces import make_workspace

gguf = pytest.importorskip("gguf", reason="needs the `local` extra")


def write_model(folder, tensors, name="model", kind="llama", more_tokens=()):
    """The files of a tiny Llama, with its weights in bfloat16."""
    config = {"num_hidden_layers": 1, "hidden_size": 32, "num_attention_heads": 8, "num_key_value_heads": 2}
    config |= {"max_position_embeddings": 64, "intermediate_size": 32, "rms_norm_eps": 1e-5, "rope_theta": 1e4}
    config |= {"vocab_size": 3, "bos_token_id": 0, "eos_token_id": 0, "model_type": kind}
    added = [{"content": "<s>", "id": 0, "special": True}, *more_tokens]
    tokenizer = {"vocab": {"b": 2, "<s>": 0, "a": 1}, "merges": [["a", "b"]]}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps({"model": tokenizer, "added_tokens": added}))
    (folder / "tokenizer_config.json").write_text('{"chat_template": "{{ messages }}"}')
    header, data = {"__metadata__": {}}, b""
    for name, values in tensors.items():
        halves = (values.astype("<f4").view("<u4") >> 16).astype("<u2").tobytes()
        header[name] = {"dtype": "BF16", "shape": values.shape, "data_offsets": [len(data), len(data + halves)]}
        data += halves
    text = json.dumps(header).encode()
    (folder / f"{name}.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)


def test_conversion_keeps_the_weights_and_reorders_each_heads_rows(tmp_path):
    from nightschool.llm.local.convert import convert

    rows = np.repeat(np.arange(32.0)[:, None], 32, axis=1)
    attention = {
        f"model.layers.0.self_attn.{n}_proj.weight": rows[:size] for n, size in [("q", 32), ("k", 8), ("v", 8)]
    }
    write_model(tmp_path, attention | {"model.norm.weight": rows[:, 0]})
    convert(tmp_path, tmp_path / "tiny.gguf", "Q8_0")
    reader = gguf.GGUFReader(tmp_path / "tiny.gguf")
    read = {t.name: gguf.quants.dequantize(t.data, t.tensor_type).round() for t in reader.tensors}
    assert read["output_norm.weight"].tolist() == list(range(32))
    assert read["blk.0.attn_v.weight"][:, 0].tolist() == list(range(8))
    for name in "qk":
        assert read[f"blk.0.attn_{name}.weight"][:8, 0].tolist() == [0, 2, 1, 3, 4, 6, 5, 7]
    assert reader.fields["tokenizer.ggml.tokens"].contents() == ["<s>", "a", "b"]


def test_smollm3_is_joined_from_its_shards_with_its_added_tokens_and_a_template_that_keeps_tool_calls(tmp_path):
    from jinja2 import Template

    from nightschool.llm.local.convert import convert

    marker = {"content": "<tool_call>", "id": 3, "special": False}
    for shard, name in enumerate(["model.norm.weight", "model.layers.0.input_layernorm.weight"]):
        write_model(tmp_path, {name: np.ones(32)}, f"model-{shard}-of-2", "smollm3", [marker])
    convert(tmp_path, tmp_path / "tiny.gguf", "Q4_0")
    reader = gguf.GGUFReader(tmp_path / "tiny.gguf")
    fields = {name: field.contents() for name, field in reader.fields.items()}
    assert (fields["general.architecture"], len(reader.tensors)) == ("smollm3", 2)
    assert fields["tokenizer.ggml.tokens"][3] == "<tool_call>"
    assert fields["tokenizer.ggml.token_type"][::3] == [gguf.TokenType.CONTROL, gguf.TokenType.USER_DEFINED]
    history = [{"role": "user", "content": "Go"}, call("get", order=7), {"role": "system", "content": "Be brief"}]
    prompt = Template(fields["tokenizer.chat_template"]).render(messages=history)
    assert '{"name": "get", "arguments": {"order": 7}}' in prompt and "Be brief" in prompt


def test_an_unknown_local_model_lists_the_known_ones(tmp_path):
    with pytest.raises(BadInput, match="local/smollm2-360m"):
        gguf_file("local/smol", tmp_path, print)


def test_a_file_that_is_no_model_is_named(tmp_path):
    (tmp_path / "bad.gguf").write_text("not a model")
    with pytest.raises(RunFailed, match=r"bad\.gguf"), serving(gguf_file("bad.gguf", tmp_path, print)):
        pass


@pytest.mark.local_model
def test_the_real_local_model_works_at_the_order_desk(tmp_path):
    workspace = make_workspace(tmp_path, None, agent={"model": "local/smollm2-360m", "max_steps": 10})
    runner, version = ReferenceRunner(workspace), Version.of(memory(board="next", tell_when_finished=True))
    with connect(workspace.config.agent, workspace.root) as model:
        trace = asyncio.run(runner.run(runner.tasks[0], version, Trace(id="real", seed=0), model))
    assert trace.ending in ("stopped", "step_limit") and trace.score is not None and not trace.faults
    assert any(seen.ok and seen.goal for _, seen in trace.observations())
    assert trace.usage.output_tokens > 0 and trace.usage.usd == 0


def test_the_3b_model_reads_whole_schemas_but_is_not_held_to_the_order_of_their_properties(server):
    properties = {"status": {"type": "string"}, "owner": {"type": "string"}}
    tools = [{"type": "function", "function": {"name": "find", "parameters": {"properties": properties}}}]
    server.script = lambda _: call("find", owner="Lena", status="open")
    route = {"model": "openai/local", "api_base": server.url, "api_key": "none"}

    model = Model(AgentConfig(model="local/smollm3-3b"), route)
    asyncio.run(model.complete({"messages": [{"role": "user", "content": "Go"}], "tools": tools}))

    (sent,) = server.requests
    assert sent["chat_template_kwargs"] == {"tools": tools}
    assert [tool["function"]["name"] for tool in sent["tools"]] == ["find"] and "owner" not in str(sent["tools"])
