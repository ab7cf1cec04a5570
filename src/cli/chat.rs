//! `chat`: a conversation with one instance, a line at a time.

use std::io::{self, IsTerminal};

use clap::Args;
use serde_json::Value as Json;

use super::{
    Exit,
    fields::Fields,
    run::{Import, new_id},
    session::Session,
    style::{DIM, complain, note},
    world::World,
};
use crate::{Code, Error, Message, Result, eval::typed};

#[derive(Args)]
pub(super) struct Chat {
    /// A flow's name, or a flow file's path
    #[arg(default_value = "assistant")]
    flow: String,
    #[command(flatten)]
    fields: Fields,
    /// The conversation to go on with [default: a new one]
    #[arg(long)]
    id: Option<String>,
    #[command(flatten)]
    import: Import,
    #[command(flatten)]
    world: World,
}

impl Chat {
    pub async fn run(self) -> Result<Exit> {
        // Where the replies are piped, they are the result, and a transcript would only repeat them.
        let mut session = Session::open(&self.world, false, !io::stdout().is_terminal()).await?;
        session.show_only_what_is_spoken();
        (session.asks, session.is_chat) = (true, true);
        let outcome = self.converse(&mut session).await;
        session.close(outcome).await
    }

    async fn converse(&self, session: &mut Session) -> Result<Exit> {
        let (flow, id) = (session.load(&self.flow)?, self.id.clone().unwrap_or_else(new_id));
        let (schema, instance) =
            (session.runtime.outline(&flow)?.input, self.world.instance(&session.runtime, &flow, &id)?);
        let given = self.fields.message(schema.as_deref())?;
        let field = line_field(schema.as_deref(), &given)?;
        session.address(instance.address()?);
        self.import.apply(&session.runtime, &instance).await?;
        note(format_args!(
            "{DIM}Talking to {flow}/{id}. Ctrl-C stops a reply, Ctrl-D leaves, and --id {id} goes on later.{DIM:#}"
        ));

        let mut exit = Exit::Done;
        while let Some(line) = session.read_line("> ").await {
            if line.trim().is_empty() {
                continue;
            }
            let message =
                given.clone().with(field, typed(&line, schema.as_ref().map(|schema| &schema["properties"][field])));
            let run = match instance.tell(message).await {
                Err(misfit) if misfit.code() == Code::InvalidInput => {
                    complain(&misfit);
                    exit = Exit::Usage;
                    continue;
                }
                accepted => accepted?,
            };
            let info = session.follow(&run).await?;
            if !session.interrupted {
                session.print_outcome(&info)?;
                // A person has seen each failure, and a script has only the status.
                exit = if io::stdin().is_terminal() { Exit::of(&info) } else { exit.max(Exit::of(&info)) };
            }
        }
        session.let_others_finish().await;
        Ok(if session.has_lost_input { Exit::Usage } else { exit })
    }
}

/// The field that each line is sent as: the one required field that is not given, or else `text`.
fn line_field<'a>(schema: Option<&'a Json>, given: &Message) -> Result<&'a str> {
    let Some(schema) = schema else { return Ok("text") };
    let required = schema["required"].as_array().into_iter().flatten().filter_map(Json::as_str);
    match required.filter(|name| given.get(name).is_none()).collect::<Vec<_>>()[..] {
        [] if schema["properties"].get("text").is_some() => Ok("text"),
        [field] => Ok(field),
        [] => Err(Error::new(Code::InvalidInput, "this flow has no field left for what you type; use `flowact run`")),
        ref several => Err(Error::new(
            Code::InvalidInput,
            format_args!(
                "each line fills one field, and this flow needs {}; give all but one as FIELD=VALUE",
                several.join(", ")
            ),
        )),
    }
}
