//! The connected clients, as other threads see them: to list them, count them and end them.

use std::collections::BTreeMap;
use std::net::Shutdown;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use crate::net::Socket;

pub struct Client {
    pub id: u64,
    pub socket: Socket,
    pub connected: Instant,
    pub profile: Mutex<Profile>,
}

/// What `CLIENT LIST` shows.
#[derive(Default)]
pub struct Profile {
    pub name: String,
    pub library: String,
    pub library_version: String,
    pub database: u8,
    pub resp3: bool,
    pub last_active: Option<Instant>,
}

impl Profile {
    pub fn label_bytes(&self) -> usize {
        self.name.len() + self.library.len() + self.library_version.len()
    }
}

#[derive(Default)]
pub struct Clients {
    connected: Mutex<BTreeMap<u64, Arc<Client>>>,
}

/// A client's place in the list, given up when dropped.
pub struct Seat<'a> {
    clients: &'a Clients,
    pub client: Arc<Client>,
}

impl Clients {
    pub fn seat(&self, id: u64, socket: Socket) -> Seat<'_> {
        let client = Arc::new(Client {
            id,
            socket,
            connected: Instant::now(),
            profile: Mutex::default(),
        });
        self.connected.lock().insert(id, Arc::clone(&client));
        Seat {
            clients: self,
            client,
        }
    }

    pub fn count(&self) -> usize {
        self.connected.lock().len()
    }

    pub fn all(&self) -> Vec<Arc<Client>> {
        self.connected.lock().values().cloned().collect()
    }

    pub fn shut_down(&self, how: Shutdown) {
        (self.connected.lock().values()).for_each(|client| client.socket.shut_down(how));
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        self.clients.connected.lock().remove(&self.client.id);
    }
}
