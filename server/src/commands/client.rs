//! `CLIENT` and its subcommands.

use std::net::Shutdown;

use super::failure::{SYNTAX, excerpt};
use super::{Outcome, parse, refuse};
use crate::clients::Client;
use crate::limits::LABEL_BYTES;
use crate::protocol::{Args, Reply};
use crate::session::Session;

pub fn id(session: &mut Session, _: Args) -> Outcome {
    session.reply.unsigned(session.client.id);
    Ok(())
}

pub fn getname(session: &mut Session, _: Args) -> Outcome {
    let name = &session.client.profile.lock().name;
    (session.reply).optional((!name.is_empty()).then_some(name), Reply::bulk);
    Ok(())
}

pub fn setname(session: &mut Session, args: Args) -> Outcome {
    session.client.profile.lock().name = name(&args[2])?;
    session.reply.ok();
    Ok(())
}

pub fn setinfo(session: &mut Session, args: Args) -> Outcome {
    let mut profile = session.client.profile.lock();
    let field = match &*parse::keyword(&args[2]) {
        b"lib-name" => &mut profile.library,
        b"lib-ver" => &mut profile.library_version,
        _ => return refuse(format!("ERR Unrecognized option '{}'", excerpt(&args[2]))),
    };
    *field = label(&args[3], &excerpt(&args[2]))?;
    session.reply.ok();
    Ok(())
}

/// `NO-EVICT` and `NO-TOUCH`: nothing is ever evicted, so both hold already.
pub fn exempt(session: &mut Session, args: Args) -> Outcome {
    if !matches!(&*parse::keyword(&args[2]), b"on" | b"off") {
        return Err(SYNTAX);
    }
    session.reply.ok();
    Ok(())
}

pub fn info(session: &mut Session, _: Args) -> Outcome {
    session.reply.text(&describe(&session.client));
    Ok(())
}

pub fn list(session: &mut Session, args: Args) -> Outcome {
    let mut clients = session.server.clients.all();
    match (args.get(2).map(parse::keyword).as_deref(), args.len()) {
        (None, _) => {}
        (Some(b"type"), 4) => clients.retain(|_| args[3].eq_ignore_ascii_case(b"normal")),
        (Some(b"id"), 4..) => {
            let ids = args.iter_from(3).map(parse::integer);
            let ids: Vec<i64> = ids
                .collect::<Outcome<_>>()
                .or(refuse("ERR Invalid client ID"))?;
            clients.retain(|client| ids.contains(&(client.id as i64)));
        }
        _ => return Err(SYNTAX),
    }
    Ok((session.reply).long_text(clients.iter().map(|client| describe(client)))?)
}

pub fn kill(session: &mut Session, args: Args) -> Outcome {
    let mut doomed = session.server.clients.all();
    let is_at =
        |client: &Client, address: &[u8]| client.socket.addresses()[0].as_bytes() == address;
    if args.len() == 3 {
        doomed.retain(|client| is_at(client, &args[2]));
        if doomed.is_empty() {
            return refuse("ERR No such client");
        }
        session.reply.ok();
    } else {
        let (mut words, mut spares_caller) = (args.iter_from(2), true);
        while let Some(word) = words.next() {
            let operand = parse::value(&mut words)?;
            match (&*parse::keyword(word), &*parse::keyword(operand)) {
                (b"id", _) => {
                    let id = parse::integer(operand)?;
                    doomed.retain(|client| client.id as i64 == id);
                }
                (b"addr", _) => doomed.retain(|client| is_at(client, operand)),
                (b"type", kind) => doomed.retain(|_| kind == b"normal"),
                (b"skipme", answer @ (b"yes" | b"no")) => spares_caller = answer == b"yes",
                _ => return Err(SYNTAX),
            }
        }
        doomed.retain(|client| !spares_caller || client.id != session.client.id);
        session.reply.unsigned(doomed.len() as u64);
    }
    for client in doomed {
        if client.id == session.client.id {
            session.closing = true;
        } else {
            client.socket.shut_down(Shutdown::Both);
        }
    }
    Ok(())
}

pub fn name(word: &[u8]) -> Outcome<String> {
    label(word, "Client names")
}

/// Labels go into the lines of `CLIENT LIST`, which they must not break.
fn label(word: &[u8], what: &str) -> Outcome<String> {
    if !word.iter().all(u8::is_ascii_graphic) {
        return refuse(format!(
            "ERR {what} cannot contain spaces, newlines or special characters."
        ));
    }
    if word.len() > LABEL_BYTES {
        return refuse(format!(
            "ERR {what} cannot be longer than {LABEL_BYTES} bytes."
        ));
    }
    Ok(String::from_utf8_lossy(word).into_owned())
}

fn describe(client: &Client) -> String {
    let profile = client.profile.lock();
    let [address, local] = client.socket.addresses();
    format!(
        "id={} addr={address} laddr={local} name={} age={} idle={} db={} sub=0 psub=0 user=default resp={} \
         lib-name={} lib-ver={}\n",
        client.id,
        profile.name,
        client.connected.elapsed().as_secs(),
        (profile.last_active.unwrap_or(client.connected).elapsed()).as_secs(),
        profile.database,
        if profile.resp3 { 3 } else { 2 },
        profile.library,
        profile.library_version,
    )
}
