//! The verbs of the API that concern the archive.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;
use bytes::Bytes;
use harken_archive::{Filter, Kind, Row};
use harken_lang::{Name, Pattern, Text, Time};
use harken_sdk::wire::archive::{self as wire, Imported, Listing, SCRIPT_BYTES, Started, verb};
use harken_sdk::wire::header;
use harken_sdk::wire::reply::Done;
use harken_sdk::wire::subject::covers;
use harken_sdk::{Refusal, Shelf};
use tokio::sync::oneshot;

use super::backtest::{Backtest, Found};
use super::import::Import;
use super::jobs::Pages;
use super::loader::Order;
use super::{Archive, Worker, trace};
use crate::serve::api::decode;
use crate::serve::driver::{self, bad_request, json, parse, source_subject};
use crate::serve::log::{Bulk, not_uploaded, unavailable};
use crate::serve::rights::Sight;

impl Archive {
    /// `None` if the verb is not one of these.
    pub(in crate::serve) async fn answer(
        &self,
        owner: &Name,
        verb: &str,
        body: &[u8],
    ) -> Result<Option<Bytes>, Refusal> {
        let (jobs, job) = (&self.shared.jobs, || decode::<wire::Job>(body));
        let done = |()| json(&Done {});
        Ok(Some(match verb {
            verb::QUERY => json(&self.start_job(owner, decode(body)?, query).await?),
            verb::EXPORT => json(&self.start_job(owner, decode(body)?, export).await?),
            verb::TRACE => json(&self.start_job(owner, decode(body)?, trace).await?),
            verb::FETCH => json(&jobs.fetch(owner, &job()?.job, &self.shared.driver).await?),
            verb::KEEP => jobs.keep(owner, &job()?.job).map(done)?,
            verb::CANCEL => jobs.cancel(owner, &job()?.job).map(done)?,
            verb::IMPORT => json(&self.import(owner.clone(), decode(body)?).await?),
            verb::RETAIN => self.retain(decode(body)?).await.map(done)?,
            verb::FLUSH => self.flush().await.map(done)?,
            verb::ARCHIVE => json(&self.list().await.map_err(unavailable)?),
            _ => return Ok(None),
        }))
    }

    async fn start_job<R: Send + 'static>(
        &self,
        owner: &Name,
        request: R,
        work: fn(&Archive, &Sight, R, &mut Worker, &mut Pages) -> Result<()>,
    ) -> Result<Started, Refusal> {
        self.catch_up().await?;
        let sight = Sight::of(owner, &self.shared.driver).await?;
        let (archive, own) = (self.clone(), sight.clone());
        let work =
            move |worker: &mut _, pages: &mut _| work(&archive, &own, request, worker, pages);
        self.shared.jobs.start(sight, work).await
    }

    /// Waits for the engine to read what has been published so far, which a client expects to see.
    async fn catch_up(&self) -> Result<(), Refusal> {
        let head = self.shared.log.head().await.map_err(unavailable)?;
        self.shared.driver.reached(head).await;
        Ok(())
    }

    async fn order(&self, order: Order) -> Result<u64, Refusal> {
        let (answer, outcome) = oneshot::channel();
        let _ = self.requests.send((order, answer)).await;
        (outcome.await).unwrap_or_else(|_| Err(unavailable("the broker is stopping")))
    }

    async fn flush(&self) -> Result<(), Refusal> {
        self.catch_up().await?;
        let stored = self.shared.results_stored(self.shared.driver.position());
        stored.await.map_err(unavailable)?;
        self.order(Order::Nothing).await.map(drop)
    }

    async fn import(&self, owner: Name, request: wire::Import) -> Result<Imported, Refusal> {
        check_parts(&owner, &request.parts)?;
        let mut reply = Imported::default();
        let is_empty = request.parts.is_empty();
        reply.events = self.order(Order::Import(Import { owner, request })).await?;
        reply.repeated = reply.events == 0 && !is_empty;
        Ok(reply)
    }

    async fn retain(&self, request: wire::Retain) -> Result<(), Refusal> {
        let source = source_subject(&request.subject)?.to_string();
        let timeline = self.shared.driver.timeline();
        let view = self.shared.view().await.map_err(unavailable)?;
        let archived = || {
            view.snapshot
                .files()
                .map(|it| it.partition().source.as_str())
        };
        let known = || timeline.subjects().chain(archived());
        if request.retain_ms.is_some() && !known().any(|known| covers(&source, known)) {
            let message = match known().find(|known| covers(known, &source)) {
                Some(wider) => format!("`{source}` is kept as a part of `{wider}`; name that"),
                None => format!("there is no source `{source}`, in the broker or in the archive"),
            };
            return Err(Refusal::new(Refusal::NOT_FOUND, message));
        }
        let ms = request.retain_ms;
        self.order(Order::Retain { source, ms }).await.map(drop)
    }

    async fn list(&self) -> Result<Listing> {
        let view = self.shared.view().await?;
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for file in view.snapshot.files() {
            let key = (file.partition().kind, &file.partition().source);
            groups.entry(key).or_default().push(file);
        }
        let shelves = groups.into_iter().map(|((kind, source), files)| {
            let mut shelf = Shelf::default();
            shelf.kind = kind.folder().to_owned();
            shelf.source = Some(source.clone()).filter(|source| !source.is_empty());
            let (mut first, mut last) = (Time::MAX, Time::MIN);
            for file in &files {
                shelf.rows += file.rows();
                shelf.bytes += file.bytes();
                first = first.min(*file.times().start());
                last = last.max(*file.times().end());
            }
            shelf.files = files.len() as u64;
            (shelf.first, shelf.last) = (first.to_string(), last.to_string());
            let rules = &view.cursor.retention;
            let period = rules.period(files[0].partition(), &self.shared.settings);
            shelf.retain_ms = period.map(|period| period.to_std().as_millis() as u64);
            shelf
        });
        Ok(Listing {
            shelves: shelves.collect(),
        })
    }
}

fn query(
    archive: &Archive,
    sight: &Sight,
    request: wire::Query,
    worker: &mut Worker,
    pages: &mut Pages,
) -> Result<()> {
    let (since, until) = period(&request.since, &request.until)?;
    let owner = &sight.owner;
    check_parts(owner, &request.parts)?;
    let mut text = request.query.into_bytes();
    for part in request.parts.chunks(1) {
        let part = async {
            Ok(archive
                .shared
                .log
                .bulk
                .load(part)
                .await
                .map_err(bad_request)?)
        };
        text.extend_from_slice(&worker.wait(part)?);
        if text.len() > SCRIPT_BYTES {
            let message = format!("a query takes {} MiB at most", SCRIPT_BYTES >> 20);
            return Err(Refusal::new(Refusal::TOO_LARGE, message).into());
        }
    }
    let origin = request.origin.as_deref().unwrap_or("query");
    let library = worker.wait(async { Ok(archive.shared.driver.library(owner).await?) })?;
    let script =
        || Ok(driver::script(origin, &text, owner, &request.parameters)?.library(library.clone()));
    let mut backtest = Backtest::new(archive, sight, worker, since, script)?;
    backtest.until = until;
    backtest.progress = pages.progress.clone();
    let warnings = backtest.warnings.iter();
    pages.start(warnings.map(driver::to_wire).collect());
    let ran = backtest.run(worker, &mut |found| match found {
        Found::Result(_) if request.count => pages.end_item(),
        Found::Result(result) => {
            let count = result.suppressed();
            let header = (count > 0).then(|| (header::SUPPRESSED.into(), count.to_string().into()));
            let (subject, time) = (
                result.topic().to_string(),
                result.time().unwrap_or_default(),
            );
            add_envelope(pages, &subject, time, result.data(), header.as_slice());
        }
        Found::Loss(loss) => pages.report_loss(&loss),
        Found::Silence(subject) => pages.remark(&format!("no event on `{subject}` was found")),
    });
    remark_on_gaps(archive, pages);
    ran.map(drop)
}

fn check_parts(owner: &Name, parts: &[String]) -> Result<(), Refusal> {
    let foreign = parts.iter().find(|part| !Bulk::is_of(owner, part));
    foreign.map_or(Ok(()), |part| Err(not_uploaded(part)))
}

fn remark_on_gaps(archive: &Archive, pages: &mut Pages) {
    let missed = archive.status().missed;
    if missed > 0 {
        pages.remark(&format!(
            "the history has gaps: {missed} messages were purged before this archive had them; \
             another broker's archive may hold them"
        ));
    }
}

fn export(
    archive: &Archive,
    sight: &Sight,
    request: wire::Export,
    worker: &mut Worker,
    pages: &mut Pages,
) -> Result<()> {
    let (since, until) = period(&request.since, &request.until)?;
    let subjects = request.subjects.iter().map(|it| parse::<Pattern>(it));
    let mut subjects = subjects.collect::<Result<Vec<_>, _>>()?;
    for subject in subjects.extract_if(.., |it| !sight.may_export(it)) {
        pages.remark(&format!("no rule lets `{}` see `{subject}`", sight.owner));
    }
    let filter = match request.subjects.is_empty() {
        true => Filter::all().kinds(&[Kind::Event]),
        false => Filter::subjects(subjects),
    };
    let filter = until.into_iter().fold(filter.since(since), Filter::until);
    let scan = archive.scan(filter, archive.shared.driver.position());
    let mut scan = scan.watched(&pages.progress);
    pages.start(Vec::new());
    remark_on_gaps(archive, pages);
    loop {
        let rows = worker.wait(scan.next())?;
        if rows.is_empty() {
            return Ok(());
        }
        for row in sight.mask(rows) {
            add_envelope(pages, &row.subject, row.time, &row.data, &headers(&row));
        }
    }
}

fn trace(
    archive: &Archive,
    sight: &Sight,
    request: wire::Traced,
    worker: &mut Worker,
    pages: &mut Pages,
) -> Result<()> {
    pages.start(Vec::new());
    serde_json::to_writer(
        &mut pages.text,
        &trace::trace(archive, sight, worker, request.id)?,
    )?;
    pages.end_item();
    Ok(())
}

/// A result's id and causes are headers, as they were on its topic.
fn headers(row: &Row) -> Vec<(Text, Text)> {
    let mut headers = row.headers.to_vec();
    if let Some(id) = &row.id {
        let causes: Vec<_> = row.causes.iter().map(u64::to_string).collect();
        headers.push((header::ID.into(), id.clone()));
        headers.push((header::CAUSE.into(), causes.join(",").into()));
    }
    headers
}

/// Writes a [`harken_sdk::Envelope`], without parsing `data` again.
fn add_envelope(
    pages: &mut Pages,
    subject: &str,
    time: Time,
    data: &[u8],
    headers: &[(Text, Text)],
) {
    let write = |out: &mut Vec<u8>| -> std::io::Result<()> {
        out.write_all(b"{\"subject\":")?;
        serde_json::to_writer(&mut *out, subject)?;
        write!(out, ",\"time\":\"{time}\",\"data\":")?;
        out.write_all(data)?;
        if !headers.is_empty() {
            let pairs = headers.iter().map(|it| (it.0.as_str(), it.1.as_str()));
            out.write_all(b",\"headers\":")?;
            serde_json::to_writer(&mut *out, &pairs.collect::<Vec<_>>())?;
        }
        out.write_all(b"}\n")
    };
    write(&mut pages.text).expect("a vector takes any write");
    pages.end_item();
}

fn period(since: &Option<String>, until: &Option<String>) -> Result<(Time, Option<Time>), Refusal> {
    let since = since.as_deref().map_or(Ok(Time::MIN), parse)?;
    match until.as_deref().map(parse).transpose()? {
        Some(until) if until < since => Err(bad_request(format!(
            "`until` is {until}, which lies before `since`, {since}"
        ))),
        until => Ok((since, until)),
    }
}
