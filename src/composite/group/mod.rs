//! `group`: a conversation among named flows.

mod member;

use std::collections::HashSet;

use super::{Composite, Family, Route, Step, Working, chain_of, map::Each, parallel::side_by_side, read_max_rounds};
use crate::{
    Child, Code, Condition, Context, Error, Expr, List, Message, Outline, Result, Scope, Spec, Value,
    data::{alternatives, topology::Topology},
};
use member::{Member, member_meant};

/// A conversation, for a bounded number of rounds, that is written as `transcript`.
///
/// A member also gets `round`, `transcript`, its own name as `speaker`, and `heard`: the others' turns that are new to
/// it. A turn is `speaker`, `round` and the fields of the member's reply.
pub type Group = Composite<Conversation>;

pub struct Conversation {
    members: Members,
    turns: Turns,
    max_rounds: Expr,
    until: Option<Condition>,
    topology: Option<Expr>,
}

enum Members {
    Listed(Vec<Step>),
    /// With the template for a member's name, which is otherwise its position.
    Each(Each, Option<Expr>),
}

enum Turns {
    RoundRobin,
    Together,
    ChosenBy(Step),
}

impl Group {
    /// These members, who speak in turn in each round.
    pub fn new(members: impl IntoIterator<Item = Step>, max_rounds: impl Into<Expr>) -> Self {
        Self::among(Members::Listed(members.into_iter().collect()), max_rounds.into())
    }

    /// A member for each element that `over` gives. It sees the element as `item`, and so does `name`.
    pub fn over(over: impl Into<Expr>, name: impl Into<Expr>, member: Step, max_rounds: impl Into<Expr>) -> Self {
        Self::among(Members::Each(Each::new(over.into(), member), Some(name.into())), max_rounds.into())
    }

    fn among(members: Members, max_rounds: Expr) -> Self {
        Self::of(Conversation { members, turns: Turns::RoundRobin, max_rounds, until: None, topology: None })
    }

    /// In each round, all members answer the round before at once.
    pub fn together(mut self) -> Self {
        self.route.turns = Turns::Together;
        self
    }

    /// In each round one member speaks: the `speaker` that `chair` replies with. It is sent `speakers`, `round` and
    /// `transcript`, and ends the conversation with a `speaker` of `null`.
    pub fn chaired_by(mut self, chair: Step) -> Self {
        self.route.turns = Turns::ChosenBy(chair);
        self
    }

    /// Ends after the first round at whose end this holds.
    pub fn until(mut self, condition: impl Into<Condition>) -> Self {
        self.route.until = Some(condition.into());
        self
    }

    /// Who hears whom: `all`, `ring`, `star`, `{"random": N}`, or for each member's name a list of those that it hears.
    pub fn topology(mut self, topology: impl Into<Expr>) -> Self {
        self.route.topology = Some(topology.into());
        self
    }

    pub(crate) fn read(spec: &mut Spec) -> Option<Self> {
        spec.seeing(&["round"], |spec| {
            Self::read_with(spec, |spec, family| {
                family.writes(spec, "transcript");
                let (turns, max_rounds, until) =
                    (read_turns(spec, family), read_max_rounds(spec), spec.condition("until"));
                let members = spec.seeing(&["speaker", "heard"], |spec| read_members(spec, family));
                let topology = read_topology(spec, &members);
                Some(Conversation { members, turns, max_rounds, until, topology })
            })
        })
    }
}

fn read_members(spec: &mut Spec, family: &Family) -> Members {
    let is_made = spec.has("over") || spec.has("flow");
    match (spec.has("members"), is_made) {
        (true, true) => spec.mistake("members", "a group has `members`, or `over` and `flow`, but not both"),
        (false, true) => _ = spec.require("over").require("flow"),
        _ => {}
    }
    let listed = (spec.has("members") || !is_made).then(|| Step::read_all(spec, family, "members"));
    match Each::read(spec, family, |spec| spec.template("name")) {
        Some((each, name)) => Members::Each(each, name),
        None => Members::Listed(listed.unwrap_or_default()),
    }
}

/// Checks as much as is written out.
fn read_topology(spec: &mut Spec, members: &Members) -> Option<Expr> {
    let topology = spec.template("topology")?;
    let written = spec.written("topology").filter(|it| !["{{", "{%"].iter().any(|tag| it.to_string().contains(tag)));
    let checked = written.map(|written| match (Topology::read(&written)?, members) {
        (topology, Members::Listed(steps)) => {
            topology.links(&Vec::from_iter(steps.iter().map(Step::name)), 0).map(drop)
        }
        _ => Ok(()),
    });
    if let Some(Err(why)) = checked {
        spec.mistake("topology", why);
    }
    Some(topology)
}

fn read_turns(spec: &mut Spec, family: &Family) -> Turns {
    if let Some(Value::Object(_)) = spec.written("turns") {
        let chair = spec.seeing(&["speakers"], |spec| spec.map("turns", |spec| Step::read(spec, family, "turns")));
        return chair.map_or(Turns::RoundRobin, Turns::ChosenBy);
    }
    match spec.value::<String>("turns").as_deref() {
        Some("together") => return Turns::Together,
        Some("round_robin") | None => {}
        Some(_) => spec
            .mistake("turns", "`turns` is `round_robin`, `together`, or a flow that replies with the next `speaker`"),
    }
    Turns::RoundRobin
}

impl Conversation {
    fn assemble(&self, scope: &Scope, most: usize) -> Result<Vec<Member>> {
        let (each, name) = match &self.members {
            Members::Listed(steps) => return Ok(steps.iter().map(|step| Member::new(step.clone(), None)).collect()),
            Members::Each(each, name) => (each, name),
        };
        let (elements, mut names) = (each.over.items(scope)?, HashSet::new());
        if elements.len() > most {
            return Err(Error::new(Code::LimitExceeded, format_args!("a group has at most {most} members")));
        }
        let member = |(position, element): (usize, &Value)| {
            let name = name
                .as_ref()
                .map_or_else(|| Ok(position.to_string().into()), |name| name.text(&each.scope(scope, element)))?;
            if !names.insert(name.clone()) {
                return Err(Error::new(Code::Template, format_args!("two members are named `{name}`")));
            }
            let mut step = each.step.clone();
            step.child = Child::new(name, step.child.flow().clone());
            Ok(Member::new(step, Some((each.item.clone(), element.clone()))))
        };
        elements.iter().enumerate().map(member).collect()
    }

    fn connect(&self, cx: &Context, scope: &Scope, members: &mut [Member]) -> Result<()> {
        let unfit = |why| Error::new(Code::InvalidInput, why);
        let written = self.topology.as_ref().map_or(Ok(Value::Null), |topology| topology.value(scope))?;
        let topology = match Topology::read(&written).map_err(unfit)? {
            Topology::All => return Ok(()),
            narrower => narrower,
        };
        let names = Vec::from_iter(members.iter().map(|member| member.step.name().to_owned()));
        let links = topology.links(&Vec::from_iter(names.iter().map(String::as_str)), cx.moment().draw());
        for (member, heard) in members.iter_mut().zip(links.map_err(unfit)?) {
            member.hear_only(heard.into_iter().map(|other| names[other].clone()).collect());
        }
        Ok(())
    }

    /// The members who speak in this round, in groups that speak at once. None ends the conversation.
    async fn speakers<'m>(
        &self,
        cx: &mut Context,
        working: &mut Working<'_>,
        members: &'m mut [Member],
        transcript: &List,
    ) -> Result<Vec<&'m mut [Member]>> {
        let chair = match &self.turns {
            Turns::RoundRobin => return Ok(members.chunks_mut(1).collect()),
            Turns::Together => return Ok(members.chunks_mut(members.len().max(1)).collect()),
            Turns::ChosenBy(chair) => chair,
        };
        let names = || members.iter().map(|member| member.step.name());
        let scope = working.scope().with("speakers", names().collect::<List>()).with("transcript", transcript.clone());
        let reply = cx.forward(&chair.child, chair.message(&scope)?).await?;
        let stops = working.would_stop(chair, &scope, &reply)?;
        let name = match reply.get("speaker") {
            _ if stops => None,
            Some(Value::Null) => None,
            Some(name) => Some(name.as_str().map_or_else(|| name.to_string(), |name| name.trim().to_owned())),
            None => return Err(Error::new(Code::InvalidInput, "the flow in `turns` must reply with a `speaker`")),
        };
        working.merge(&chair.writes(&scope, reply)?)?;
        let Some(name) = name else { return Ok(Vec::new()) };
        let unknown = || {
            Error::new(
                Code::InvalidInput,
                format_args!("no member is named `{name}`{}", alternatives(&name, "members", names())),
            )
        };
        // An earlier release failed here, and its runs must go on as they went.
        let meant = || (!cx.began_under_earlier_release()).then(|| member_meant(&name, &Vec::from_iter(names())));
        let place = names().position(|known| known == name).or_else(|| meant()?).ok_or_else(unknown)?;
        Ok(vec![&mut members[place..=place]])
    }
}

/// Lets the members speak at once, and returns whether one's `stop_if` holds.
async fn speak(
    cx: &mut Context,
    working: &mut Working<'_>,
    members: &mut [Member],
    round: usize,
    transcript: &mut List,
) -> Result<bool> {
    let scopes: Vec<_> = members.iter_mut().map(|member| member.catch_up(working.scope(), transcript)).collect();
    let calls =
        members.iter().zip(&scopes).map(|(member, scope)| Ok((member.step.child.clone(), member.step.message(scope)?)));
    let replies = match <[_; 1]>::try_from(calls.collect::<Result<Vec<_>>>()?) {
        Ok([(child, message)]) => vec![Some(cx.forward(&child, message).await?)],
        Err(calls) => cx.fan_out(calls, usize::MAX, |_, _| Ok(false)).await?,
    };
    let (mut stops, mut turns) = (false, Vec::new());
    for ((member, scope), reply) in members.iter().zip(scopes).zip(replies.into_iter().flatten()) {
        stops |= working.would_stop(&member.step, &scope, &reply)?;
        working.merge(&member.step.writes(&scope, reply.clone())?)?;
        let mut turn = Message::new().with("speaker", member.step.name()).with("round", round);
        turn.extend(
            reply
                .iter()
                .filter(|(name, _)| !["speaker", "round"].contains(&&***name))
                .map(|(name, value)| (name.clone(), value.clone())),
        );
        turns.push(turn.into());
    }
    transcript.extend(turns);
    Ok(stops)
}

impl Route for Conversation {
    async fn route(&self, cx: &mut Context, working: &mut Working<'_>) -> Result<()> {
        let (mut members, mut transcript) = (self.assemble(working.scope(), cx.limits().fan_out)?, List::default());
        self.connect(cx, working.scope(), &mut members)?;
        'rounds: for round in 1..=self.max_rounds.count(working.scope())? {
            working.show("round", round);
            let speakers = self.speakers(cx, working, &mut members, &transcript).await?;
            let silent = speakers.is_empty();
            for members in speakers {
                if speak(cx, working, members, round, &mut transcript).await? {
                    break 'rounds;
                }
            }
            let over = |until: &Condition| until.holds(&working.scope().with("transcript", transcript.clone()));
            if silent || self.until.as_ref().map_or(Ok(false), over)? {
                break;
            }
        }
        working.write(&"transcript".into(), transcript.into())
    }

    fn outline(&self) -> Outline {
        let again = format!("round < {}", self.max_rounds);
        let mut outline = match (&self.members, &self.turns) {
            (Members::Each(each, _), _) => each.outline("group"),
            (Members::Listed(steps), Turns::RoundRobin) => {
                let mut outline = chain_of("group", steps);
                outline.edge(steps.last().map(Step::name), steps.first().map(Step::name), &again);
                outline.edge(steps.last().map(Step::name), None, "");
                outline
            }
            (Members::Listed(steps), _) => side_by_side("group", steps),
        };
        if let Turns::ChosenBy(chair) = &self.turns {
            for end in outline.edges.iter_mut().flat_map(|edge| [&mut edge.from, &mut edge.to]) {
                end.get_or_insert_with(|| chair.name().into());
            }
            outline.children.insert(0, chair.child.outline());
            outline.edge(None, Some(chair.name()), "");
            outline.edge(Some(chair.name()), None, "");
        }
        outline
    }
}
