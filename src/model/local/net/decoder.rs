//! The Llama network, of which Qwen 2 (with biases) and Qwen 3 (with normalised heads) are variants.

use std::num::NonZeroU16;

use flowact_numerics::{Linear, Matrix, Norm, Past, Sight, swiglu};
use serde::Deserialize;
use serde_json::Value;

use super::look_up;
use super::rope::{Rope, Rotation};
use super::weights::Weights;
use crate::model::ModelError;
use crate::model::local::files::Files;

#[derive(Deserialize)]
pub struct DecoderConfig {
    pub vocab_size: usize,
    #[serde(default)]
    pub eos_token_id: Value,
    max_position_embeddings: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: NonZeroU16,
    num_key_value_heads: Option<NonZeroU16>,
    head_dim: Option<NonZeroU16>,
    hidden_act: Option<String>,
    rms_norm_eps: f32,
    rope_theta: Option<f32>,
    rope_scaling: Option<Value>,
    rope_parameters: Option<Value>,
    #[serde(default)]
    tie_word_embeddings: bool,
    #[serde(default)]
    use_sliding_window: bool,
    sliding_window: Option<usize>,
}

impl DecoderConfig {
    pub fn read(files: &Files) -> Result<Self, ModelError> {
        files.config("chat", &["llama", "qwen2", "qwen3"])
    }

    /// The most tokens of one sequence. Within a sliding window, the window changes nothing.
    pub fn context(&self) -> usize {
        let window = self.sliding_window.filter(|_| self.use_sliding_window);
        self.max_position_embeddings.min(window.unwrap_or(usize::MAX))
    }

    fn norm(&self, weight: Vec<f32>) -> Norm {
        Norm { weight, bias: None, epsilon: self.rms_norm_eps }
    }

    fn heads(&self) -> Result<Heads, ModelError> {
        let count = |number: NonZeroU16| usize::from(number.get());
        let queries = count(self.num_attention_heads);
        let keys = self.num_key_value_heads.map_or(queries, count);
        let size = self.head_dim.map_or(self.hidden_size / queries, count);
        if !queries.is_multiple_of(keys) || !size.is_multiple_of(2) || size > usize::from(u16::MAX) {
            return Err(ModelError::setup("the numbers and sizes of heads in config.json do not fit each other"));
        }
        Ok(Heads { queries, keys, size })
    }
}

#[derive(Clone, Copy)]
struct Heads {
    queries: usize,
    keys: usize,
    size: usize,
}

pub struct Decoder {
    embeddings: Linear,
    layers: Vec<Layer>,
    norm: Norm,
    /// `None` if the embeddings serve for it.
    output: Option<Linear>,
    rope: Rope,
    heads: Heads,
}

/// What the network remembers of one sequence.
pub struct Memory {
    layers: Vec<Past>,
    length: usize,
}

impl Memory {
    /// What it was after its first `length` tokens.
    pub fn prefix(&self, length: usize) -> Self {
        Self { layers: self.layers.iter().map(|past| past.prefix(length)).collect(), length: length.min(self.length) }
    }

    /// How many tokens the network has read.
    pub fn length(&self) -> usize {
        self.length
    }

    pub fn bytes(&self) -> usize {
        self.layers.iter().map(Past::bytes).sum()
    }
}

/// The next tokens of one sequence: at least one.
pub struct Feed<'a> {
    pub tokens: &'a [u32],
    pub memory: &'a mut Memory,
}

impl Decoder {
    pub fn load(config: &DecoderConfig, files: &Files) -> Result<Self, ModelError> {
        if let Some(other) = config.hidden_act.as_ref().filter(|activation| *activation != "silu") {
            return Err(ModelError::setup(format!("hidden_act `{other}` cannot run in the process, only `silu`")));
        }
        let heads = config.heads()?;
        let scaling = config.rope_parameters.as_ref().or(config.rope_scaling.as_ref());
        let rope = Rope::new(heads.size, config.rope_theta, scaling.unwrap_or(&Value::Null))?;
        let weights = Weights::open(files)?;
        let table = |name| weights.linear("", config.hidden_size, &[(name, config.vocab_size)]);
        let layer = |index| Layer::load(&weights, &format!("model.layers.{index}."), config, heads);
        Ok(Self {
            embeddings: table("model.embed_tokens")?,
            output: (!config.tie_word_embeddings).then(|| table("lm_head")).transpose()?,
            layers: (0..config.num_hidden_layers).map(layer).collect::<Result<_, _>>()?,
            norm: config.norm(weights.vector("model.norm.weight", config.hidden_size)?),
            rope,
            heads,
        })
    }

    pub fn memory(&self) -> Memory {
        Memory { layers: self.layers.iter().map(|_| Past::new(self.heads.keys, self.heads.size)).collect(), length: 0 }
    }

    /// For each feed, the scores of the token that follows it.
    ///
    /// The feeds go through as one matrix. Reading the weights takes most of the time, and is done once for all.
    pub fn step(&self, feeds: &mut [Feed<'_>]) -> Result<Vec<Vec<f32>>, ModelError> {
        let positions = feeds.iter().flat_map(|feed| feed.memory.length..feed.memory.length + feed.tokens.len());
        let rotation = self.rope.at(positions);
        let mut state = look_up(&self.embeddings, feeds.iter().flat_map(|feed| feed.tokens).copied())?;
        for (index, layer) in self.layers.iter().enumerate() {
            state = layer.attend(&state, &rotation, feeds, index) + &state;
            state = layer.transform(&state) + &state;
        }
        let (mut last_rows, mut end) = (Vec::new(), 0);
        for feed in feeds {
            feed.memory.length += feed.tokens.len();
            end += feed.tokens.len();
            last_rows.extend(state.rows().nth(end - 1).unwrap_or_default());
        }
        let output = self.output.as_ref().unwrap_or(&self.embeddings);
        let scores = output.apply(&self.norm.apply(&Matrix { values: last_rows, width: state.width }));
        Ok(scores.rows().map(Vec::from).collect())
    }
}

struct Layer {
    heads: Heads,
    attention_norm: Norm,
    query_key_value: Linear,
    query_norm: Option<Norm>,
    key_norm: Option<Norm>,
    attention_output: Linear,
    mlp_norm: Norm,
    gate_up: Linear,
    down: Linear,
}

impl Layer {
    fn load(weights: &Weights, prefix: &str, config: &DecoderConfig, heads: Heads) -> Result<Self, ModelError> {
        let (hidden, inner) = (config.hidden_size, config.intermediate_size);
        let (queries, keys) = (heads.queries * heads.size, heads.keys * heads.size);
        let weight = |name| format!("{prefix}{name}.weight");
        let norm = |name, size| weights.vector(&weight(name), size).map(|it| config.norm(it));
        let head_norm = |name| weights.has(&weight(name)).then(|| norm(name, heads.size)).transpose();
        let projections = [("self_attn.q_proj", queries), ("self_attn.k_proj", keys), ("self_attn.v_proj", keys)];
        Ok(Self {
            heads,
            attention_norm: norm("input_layernorm", hidden)?,
            query_key_value: weights.linear(prefix, hidden, &projections)?,
            query_norm: head_norm("self_attn.q_norm")?,
            key_norm: head_norm("self_attn.k_norm")?,
            attention_output: weights.linear(prefix, queries, &[("self_attn.o_proj", hidden)])?,
            mlp_norm: norm("post_attention_layernorm", hidden)?,
            gate_up: weights.linear(prefix, hidden, &[("mlp.gate_proj", inner), ("mlp.up_proj", inner)])?,
            down: weights.linear(prefix, inner, &[("mlp.down_proj", hidden)])?,
        })
    }

    fn attend(&self, state: &Matrix, rotation: &Rotation, feeds: &mut [Feed<'_>], layer: usize) -> Matrix {
        let Heads { queries, keys, size } = self.heads;
        let all = self.query_key_value.apply(&self.attention_norm.apply(state));
        let heads = |first, count| all.block(0..all.rows().len(), first * size..(first + count) * size);
        let rotated = |heads: Matrix, norm: &Option<Norm>| match norm {
            Some(norm) => rotation.apply(norm.apply(&heads)).values,
            None => rotation.apply(heads).values,
        };
        let query = rotated(heads(0, queries), &self.query_norm);
        let key = rotated(heads(queries, keys), &self.key_norm);
        let value = heads(queries + keys, keys).values;

        let mut found = Vec::with_capacity(query.len());
        let mut start = 0;
        for feed in feeds {
            let end = start + feed.tokens.len();
            let own = |heads| start * heads * size..end * heads * size;
            let past = &mut feed.memory.layers[layer];
            found.extend(past.attend(&query[own(queries)], &key[own(keys)], &value[own(keys)], Sight::Backward));
            start = end;
        }
        self.attention_output.apply(&Matrix { values: found, width: queries * size })
    }

    fn transform(&self, state: &Matrix) -> Matrix {
        self.down.apply(&swiglu(&self.gate_up.apply(&self.mlp_norm.apply(state))))
    }
}
