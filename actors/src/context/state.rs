//! How a flow reads and writes its own fields.

use std::sync::Arc;

use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Change, Code, Error, List, Message, Result, Update, Value,
    actor_state::{ActorState, Lifetime},
    frame,
    limits::check_size,
    state::{Undo, append},
};

/// A flow's own fields. A call that fails takes back all that it wrote.
pub struct State<'a> {
    pub(super) actor: &'a mut ActorState,
    pub(super) lifetime: Lifetime,
    pub(super) frame: &'a frame::Frame,
    pub(super) max_bytes: usize,
}

impl State<'_> {
    /// The field's value; `null` if it was never written.
    pub fn get(&self, field: &str) -> Value {
        self.actor.fields(self.lifetime)[field].clone()
    }

    /// Whether the field was ever written.
    pub fn contains(&self, field: &str) -> bool {
        self.actor.fields(self.lifetime).get(field).is_some()
    }

    /// Sets a field. [`Value::of`] makes a value of any serializable type. Fails as `limit_exceeded` for a value that
    /// is too large or too deep.
    pub fn replace(&mut self, field: &str, value: impl Into<Value>) -> Result<()> {
        let value = value.into();
        check_size("a state field", &value, self.max_bytes)?;
        let old = self.actor.fields_mut(self.lifetime).insert(field, value.clone());
        self.note(field, Undo::Restore(old), Update::Replace(value));
        Ok(())
    }

    /// Adds one item to an array, which starts empty. Only the item is journaled. Fails as `invalid_state` if the field
    /// holds something else.
    pub fn append(&mut self, field: &str, item: impl Into<Value>) -> Result<()> {
        let item = item.into();
        check_size("a state field's item", &item, self.max_bytes)?;
        let items = List::from(vec![item]);
        let undo = append(self.actor.fields_mut(self.lifetime), field, &items)?;
        self.note(field, undo, Update::Append(items));
        Ok(())
    }

    /// Adds to a number, which starts at zero. Fails as `invalid_state` if the field holds something else.
    pub fn add(&mut self, field: &str, amount: impl Into<Value>) -> Result<()> {
        let (amount, old) = (amount.into(), if self.contains(field) { self.get(field) } else { 0.into() });
        let misfit =
            || Error::new(Code::InvalidState, format_args!("cannot add {amount} to `{field}`, which is {old}"));
        self.replace(field, old.checked_add(&amount).ok_or_else(misfit)?)
    }

    /// Removes a field, and gives the value that it had.
    pub fn remove(&mut self, field: &str) -> Option<Value> {
        let old = self.actor.fields_mut(self.lifetime).remove(field)?;
        self.note(field, Undo::Restore(Some(old.clone())), Update::Remove);
        Some(old)
    }

    /// Hands all fields to `change` as one struct, and writes back those that it has changed. A field that was never
    /// written has the struct's default, and of a list that has grown only the new items are journaled.
    ///
    /// Fails as `invalid_state` if the stored fields do not fit the struct.
    ///
    /// ```
    /// # use flowact_actors::{Context, Result};
    /// #[derive(Default, serde::Serialize, serde::Deserialize)]
    /// struct Cart {
    ///     items: Vec<String>,
    /// }
    ///
    /// # fn example(cx: &mut Context) -> Result<()> {
    /// cx.state().update(|cart: &mut Cart| cart.items.push("tea".into()))?;
    /// # Ok(()) }
    /// ```
    pub fn update<S: Default + Serialize + DeserializeOwned, T>(
        &mut self,
        change: impl FnOnce(&mut S) -> T,
    ) -> Result<T> {
        let mut fields = Message::of(&S::default())?;
        let own = self.actor.fields(self.lifetime).iter().filter(|(field, _)| !field.starts_with('.'));
        fields.extend(own.map(|(field, value)| (field.clone(), value.clone())));
        let misfit = |why: Error| Error::new(Code::InvalidState, format_args!("the state: {}", why.message()));
        let mut state: S = fields.to().map_err(misfit)?;
        let before = Message::of(&state)?;
        let result = change(&mut state);
        let after = Message::of(&state)?;
        for (field, _) in before.iter().filter(|(field, _)| after.get(field).is_none()) {
            self.remove(field);
        }
        for (field, value) in after.iter().filter(|(field, value)| before.get(field) != Some(value)) {
            match (self.get(field), value) {
                (Value::Array(old), Value::Array(new)) if new.starts_with(&old) => {
                    let kept = old.len();
                    drop(old);
                    new[kept..].iter().try_for_each(|item| self.append(field, item.clone()))?;
                }
                _ => self.replace(field, value.clone())?,
            }
        }
        Ok(result)
    }

    fn note(&mut self, field: &str, undo: Undo, update: Update) {
        let field = Arc::<str>::from(field);
        if self.lifetime == Lifetime::Instance {
            let child = frame::child_path(self.frame.key());
            self.actor.changes.push(Change { child, field: field.clone(), update });
        }
        self.actor.remember(self.lifetime, field, undo);
    }
}
