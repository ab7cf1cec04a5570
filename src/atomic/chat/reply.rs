//! A model's text as the fields of a chat's reply.

use std::sync::Arc;

use regex::Regex;

use crate::{
    Message, Spec, Types, Value,
    data::json,
    model::{Completion, Finish, extract_json},
};

#[derive(Clone, Default)]
pub(super) struct Reply {
    pub schema: Option<Types>,
    patterns: Vec<(Arc<str>, Regex)>,
}

impl Reply {
    pub fn read(spec: &mut Spec) -> Self {
        let mut reply = Self { schema: spec.types("schema"), patterns: Vec::new() };
        let mut fields: Vec<Arc<str>> =
            reply.schema.as_ref().map_or(vec!["text".into()], |schema| schema.names().map(Into::into).collect());
        match spec.value("extract") {
            Some(Value::Object(patterns)) => {
                for (field, pattern) in patterns.iter() {
                    let pattern = pattern.as_str().ok_or_else(|| "a pattern is a string".to_owned());
                    if let Err(why) = pattern.and_then(|pattern| reply.extract(field, pattern)) {
                        spec.mistake_within(&["extract", field], why);
                    }
                    fields.push(field.clone());
                }
            }
            Some(_) => spec.mistake("extract", "`extract` must give a regular expression for each field's name"),
            None => {}
        }
        spec.replies_with(fields.iter().map(|name| &**name));
        reply
    }

    pub fn extract(&mut self, field: &str, pattern: &str) -> Result<(), String> {
        let invalid = |cause: regex::Error| {
            let cause = cause.to_string();
            format!(
                "the pattern for `{field}` is no regular expression: {}",
                cause.rsplit("error: ").next().unwrap_or_default()
            )
        };
        self.patterns.push((field.into(), Regex::new(pattern).map_err(invalid)?));
        Ok(())
    }

    pub fn json_schema(&self) -> Option<Arc<serde_json::Value>> {
        self.schema.as_ref().map(|types| types.schema().clone())
    }

    pub fn is_verbatim(&self) -> bool {
        self.schema.is_none() && self.patterns.iter().all(|(field, _)| &**field != "text")
    }

    /// Notes the JSON that the model meant, where it has left LaTeX unescaped or put its fields in a wrapper. An object
    /// with none of the fields is refused, since it would pass for their defaults.
    pub fn note_meaning(&self, completion: &mut Completion) -> Result<(), String> {
        let Some(schema) = &self.schema else { return Ok(()) };
        let text = json::as_meant(&completion.text);
        let Some(Value::Object(found)) = found_in(&text, schema) else { return Ok(()) };
        let is_answer = |fields: &&Message| schema.names().any(|name| fields.get(name).is_some());
        let wrapped = Vec::from_iter(found.iter().filter_map(|(_, inner)| inner.as_object()).filter(is_answer));
        completion.meant = match &wrapped[..] {
            _ if is_answer(&&found) || found.is_empty() => (*text != *completion.text).then(|| found.clone()),
            [only] => Some((*only).clone()),
            _ if schema.required().next().is_some() || schema.names().next().is_none() => None,
            _ => return Err(format!("the model's JSON has none of the fields of this schema: {}", schema.schema())),
        };
        Ok(())
    }

    /// The error says what is wrong with the text, in words that the model is shown.
    pub fn fields(&self, completion: &Completion) -> Result<Message, String> {
        let mut fields = match &self.schema {
            None => Message::new().with("text", completion.text.clone()),
            Some(schema) => {
                match completion.meant.clone().map(Value::from).or_else(|| found_in(&completion.text, schema)) {
                    Some(Value::Object(fields)) => {
                        schema.select(&fields).map_err(|misfit| misfit.message().to_owned())?
                    }
                    _ if completion.finish == Finish::Length => {
                        return Err("the token limit cut it off before the JSON was whole".into());
                    }
                    _ => return Err("it holds no JSON object".into()),
                }
            }
        };
        for (field, pattern) in &self.patterns {
            // A pattern without a group gives its whole match, and one with alternatives the group that took part.
            let found = pattern
                .captures(&completion.text)
                .and_then(|groups| groups.iter().skip(usize::from(groups.len() > 1)).flatten().next());
            fields.insert(field.clone(), found.map(|found| found.as_str()));
        }
        Ok(fields)
    }
}

fn found_in(text: &str, schema: &Types) -> Option<Value> {
    extract_json(text, |it| schema.names().any(|name| it.get(name).is_some())).map(Value::from)
}
