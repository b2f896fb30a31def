//! The connected clients, as other threads see them: to list them, count them and end them.

use std::collections::BTreeMap;
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

pub struct Client {
    pub id: u64,
    pub socket: TcpStream,
    pub address: SocketAddr,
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

impl Client {
    /// Wakes the client's thread with the end of its input, and for `Both` of its output too.
    pub fn disconnect(&self, how: Shutdown) {
        // This fails only if the client has gone already.
        let _ = self.socket.shutdown(how);
    }
}

#[derive(Default)]
pub struct Clients {
    connected: Mutex<BTreeMap<u64, Arc<Client>>>,
    departure: Condvar,
}

/// A client's place in the list, given up when dropped.
pub struct Seat<'a> {
    clients: &'a Clients,
    pub client: Arc<Client>,
}

impl Clients {
    pub fn seat(&self, id: u64, socket: TcpStream, address: SocketAddr) -> Seat<'_> {
        let client = Arc::new(Client {
            id,
            socket,
            address,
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

    /// Lets clients take the replies they are owed for at most `grace`, then cuts them off.
    pub fn dismiss(&self, grace: Duration) {
        let mut connected = self.connected.lock();
        (connected.values()).for_each(|client| client.disconnect(Shutdown::Read));
        (self.departure).wait_while_for(&mut connected, |left| !left.is_empty(), grace);
        (connected.values()).for_each(|client| client.disconnect(Shutdown::Both));
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        self.clients.connected.lock().remove(&self.client.id);
        self.clients.departure.notify_all();
    }
}
