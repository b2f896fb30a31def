//! `ROLE`, `REPLICAOF`, `WAIT` and `WAITAOF`.

use std::time::{Duration, Instant};

use super::{Failure, Outcome, ReadView, parse, refuse};
use crate::protocol::{self, Args};
use crate::session::{Session, Written};

/// So many waiting clients may keep their threads, which lets them answer without delay. The
/// others are put off, or no thread would be left for the standbys.
const WAITING_THREADS: usize = 32;
/// How long one keeps it before it sends earlier replies and looks whether its client has gone.
const WAIT_IN_THREAD: Duration = Duration::from_millis(100);

/// Redis's offsets count bytes of its replication stream. These are the database's versions.
pub fn role(session: &mut Session, _: Args, view: ReadView) -> Outcome {
    let (server, reply) = (session.server, &mut session.reply);
    if let Some(following) = server.following() {
        let (host, port) = following.primary.host_and_port();
        let is_connected = following.status.lock().problem.is_none();
        reply.array(5);
        reply.bulk("slave");
        reply.bulk(host);
        reply.integer(port.into());
        reply.bulk(if is_connected { "connected" } else { "connect" });
        reply.unsigned(view.version());
        return Ok(());
    }
    let followers = server.followers.list();
    reply.array(3);
    reply.bulk("master");
    reply.unsigned(view.version());
    reply.array(followers.len());
    for (host, progress) in followers {
        reply.array(3);
        reply.bulk(host);
        reply.bulk(progress.port.to_string());
        reply.bulk(progress.version.to_string());
    }
    Ok(())
}

/// `REPLICAOF` and `SLAVEOF`.
pub fn replicaof(session: &mut Session, args: Args) -> Outcome {
    if !(args[1].eq_ignore_ascii_case(b"no") && args[2].eq_ignore_ascii_case(b"one")) {
        return refuse(
            "ERR only REPLICAOF NO ONE works in place. To follow another server, stop this one and \
             start it with `serve --follow URL`. If it was a primary, move its folder aside first: \
             that may hold writes which the new primary lacks",
        );
    }
    if let Some(following) = session.server.following() {
        following.promote(session.server)?;
    }
    session.reply.ok();
    Ok(())
}

/// `WAIT standbys timeout`, or `WAITAOF local standbys timeout`. The two mean the same here, since
/// both a primary and its standbys sync before they acknowledge.
struct Wait {
    is_aof: bool,
    quorum: usize,
    timeout: Option<Duration>,
}

impl Wait {
    fn parse(session: &Session, args: Args) -> Outcome<Self> {
        let is_aof = args.len() == 4;
        if session.server.following().is_some() {
            let name = if is_aof { "WAITAOF" } else { "WAIT" };
            return refuse(format!("ERR {name} cannot be used with replica instances."));
        }
        if is_aof && !matches!(parse::integer(&args[1])?, 0 | 1) {
            return refuse("ERR value is out of range, value must between 0 and 1");
        }
        let quorum = parse::integer(&args[args.len() - 2])?.max(0);
        let millis = protocol::integer(&args[args.len() - 1]).ok_or(Failure::fixed(
            "ERR timeout is not an integer or out of range",
        ))?;
        let millis = u64::try_from(millis).or(refuse("ERR timeout is negative"))?;
        Ok(Self {
            is_aof,
            quorum: quorum.try_into().unwrap_or(usize::MAX),
            timeout: (millis > 0).then(|| Duration::from_millis(millis)),
        })
    }
}

/// Waits a little, and returns whether it is time for [`wait`] to answer.
pub fn is_wait_over(session: &mut Session, args: Args) -> bool {
    let (Ok(wait), Written::Durable(write)) = (Wait::parse(session, args), session.written) else {
        return true;
    };
    let (server, now) = (session.server, Instant::now());
    let since = (session.waiting.get_or_insert_with(|| server.waiters.join())).since;
    let left = (wait.timeout).map_or(Duration::MAX, |all| all.saturating_sub(now - since));
    let keeps_thread = server.waiters.count() <= WAITING_THREADS;
    let deadline = now + left.min(WAIT_IN_THREAD * u32::from(keeps_thread));
    let is_over = server.followers.wait_for(write, wait.quorum, deadline) || now.elapsed() >= left;
    if is_over {
        session.waiting = None;
    }
    is_over
}

/// Says how many standbys have all of the client's writes. In a transaction it does not wait.
pub fn wait(session: &mut Session, args: Args) -> Outcome {
    if Wait::parse(session, args)?.is_aof {
        session.reply.array(2);
        session.reply.bit(session.written != Written::Pending);
    }
    session.reply.unsigned(match session.written {
        Written::Durable(write) => session.server.followers.count_having(write) as u64,
        Written::Pending => 0,
    });
    Ok(())
}
