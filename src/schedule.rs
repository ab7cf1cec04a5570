//! `schedule`: the times at which a flow is sent a message.

use croner::{
    Cron,
    parser::{CronParser, FixedTimeRule, Seconds, Year},
};
use flowact_actors::Timetable;
use jiff::tz::TimeZone;

use crate::{
    Address, AnyFlow, Code, Error, Expr, Flow, Id, Message, Moment, Result, Scope, Spec, Timestamp,
    data::{
        excerpt, suggestion,
        time::{from_jiff, to_jiff, to_the_second},
    },
    spec::{Content, Shape},
};

const DEFAULT_INSTANCE: &str = "schedule";

/// Far more than any real expression needs.
const MAX_CRON_BYTES: usize = 1024;

/// When a flow is sent which message. Each time fires once, however many nodes there are.
///
/// ```
/// use flowact::{Definition, Schedule, atomic::Chat, json};
///
/// let each_morning = Schedule::cron("0 7 * * MON-FRI")?.timezone("Europe/Paris")?;
/// let briefing = Definition::new(Chat::new("Brief me on {{ day }}.")).schedule(each_morning.message(json!({"day": "{{ at }}"})));
/// # Ok::<(), flowact::Error>(())
/// ```
#[derive(Clone)]
pub struct Schedule {
    expression: String,
    cron: Cron,
    zone: TimeZone,
    instance: Expr,
    message: Option<Expr>,
}

impl Schedule {
    /// From five fields (minute, hour, day, month, weekday), or six with seconds first. The times are in UTC, and an
    /// empty message goes to the instance `schedule`. Fails as `invalid_flow` for any other text.
    pub fn cron(expression: &str) -> Result<Self> {
        let mistake = |why: &dyn std::fmt::Display| {
            Error::new(Code::InvalidFlow, format_args!("`{}` is no cron expression: {why}", excerpt(expression, 80)))
        };
        let fields = Vec::from_iter(expression.split_whitespace());
        if expression.len() > MAX_CRON_BYTES || !matches!(fields.len(), 5 | 6) && !expression.starts_with('@') {
            return Err(mistake(
                &"write minute, hour, day, month and weekday, such as `0 7 * * MON`, and seconds before them if you like",
            ));
        }
        let parser = CronParser::builder().seconds(Seconds::Optional).year(Year::Disallowed).sloppy_ranges(true);
        let cron = parser.fixed_time_rule(FixedTimeRule::NoWildcard).build().parse(expression);
        let (cron, expression) = (cron.map_err(|cause| mistake(&cause))?, fields.join(" "));
        let schedule = Self { expression, cron, zone: TimeZone::UTC, instance: DEFAULT_INSTANCE.into(), message: None };
        schedule.next_after(Timestamp::now()).ok_or_else(|| mistake(&"no day fits it")).map(|_| schedule)
    }

    /// The zone whose clocks the expression is read by, such as `America/New_York`. Fails as `invalid_flow` for an
    /// unknown one.
    pub fn timezone(self, name: &str) -> Result<Self> {
        let unknown = |_| {
            let (name, zones) = (excerpt(name, 80), Vec::from_iter(jiff::tz::db().available()));
            let hint = Some(suggestion(&name, zones.iter().map(|zone| zone.as_str()))).filter(|hint| !hint.is_empty());
            let hint = hint.unwrap_or_else(|| "; write a name such as Europe/Paris".into());
            Error::new(Code::InvalidFlow, format_args!("unknown time zone `{name}`{hint}"))
        };
        Ok(Self { zone: TimeZone::get(name).map_err(unknown)?, ..self })
    }

    /// The id of the instance that gets the message. A template sees `at`, and so can give each time its own.
    pub fn instance(self, id: impl Into<Expr>) -> Self {
        Self { instance: id.into(), ..self }
    }

    /// The message. Its templates see `at`, the scheduled time in RFC 3339 and UTC.
    pub fn message(self, message: impl Into<Expr>) -> Self {
        Self { message: Some(message.into()), ..self }
    }

    /// The first of its times after this one.
    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        let whole_second = Timestamp::from_millis(time.millis() / 1000 * 1000);
        let next =
            self.cron.find_next_occurrence(&to_jiff(whole_second).to_zoned_datetime(self.zone.clone()), false).ok()?;
        Some(from_jiff(next.timestamp()))
    }

    /// Reads one schedule or a list of them, for the messages of `flow`.
    pub(crate) fn read_all(spec: &mut Spec, flow: &AnyFlow) -> Vec<Self> {
        let is_list = matches!(spec.take("schedule", Shape::Schedules).map(|it| it.content), Some(Content::List(_)));
        let sees = spec.reading.names.new_set(Some(["at"]));
        spec.seeing_only(sees, |spec| match is_list {
            true => spec.list("schedule", |spec, _, _| Self::read(spec, flow)).into_iter().flatten().collect(),
            false => spec.map("schedule", |spec| Self::read(spec, flow)).into_iter().flatten().collect(),
        })
    }

    fn read(spec: &mut Spec, flow: &AnyFlow) -> Option<Self> {
        let (cron, zone) = (spec.require("cron").value::<String>("cron"), spec.value::<String>("timezone"));
        let (instance, message) = (spec.template("instance"), spec.fields("message"));
        let mut schedule = Self::cron(&cron?).map_err(|error| spec.mistake("cron", error.message())).ok()?;
        if let Some(zone) = zone {
            schedule = schedule.timezone(&zone).map_err(|error| spec.mistake("timezone", error.message())).ok()?;
        }
        (schedule.instance, schedule.message) = (instance.unwrap_or(schedule.instance), message);
        // Nobody would be there to hear of a refusal. A template's own mistakes are reported where it stands.
        let trial = Timetable::message(&schedule, "flow", Moment::new(Id::derive(&[]), Timestamp::default()));
        match trial.map(|(_, message)| flow.admit(&message)) {
            Ok(Err(misfit)) => spec.mistake("message", format!("the flow would refuse this: {}", misfit.message())),
            Err(error) if error.code() == Code::InvalidInput => spec.mistake("instance", error.message()),
            _ => {}
        }
        Some(schedule)
    }
}

impl Timetable for Schedule {
    fn name(&self) -> String {
        format!("{} in {}, to {}", self.expression, self.zone.iana_name().unwrap_or_default(), self.instance)
    }

    fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        self.next_after(time)
    }

    fn message(&self, flow: &str, moment: Moment) -> Result<(Address, Message)> {
        let at = Message::new().with("at", to_the_second(moment.now()));
        let scope_at = |address| Scope::outside(address, moment.clone(), at.clone());
        let to = Address::new(flow, &self.instance.text(&scope_at(Address::new(flow, DEFAULT_INSTANCE)?))?)?;
        let message = self.message.as_ref().map(|message| message.message(&scope_at(to.clone())));
        Ok((to, message.transpose()?.unwrap_or_default()))
    }
}
