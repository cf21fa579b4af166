//! What NATS's permissions forbid. The server says so on the connection, and to no call in particular.

use async_nats::{Event, ServerError};
use tokio::sync::broadcast::{self, error::RecvError};

use crate::Error;

const REMEMBERED: usize = 64;

/// The server's complaints on one connection.
#[derive(Clone)]
pub(crate) struct Denials(broadcast::Sender<String>);

impl Denials {
    pub(crate) fn new() -> Self {
        Self(broadcast::Sender::new(REMEMBERED))
    }

    pub(crate) fn note(&self, event: Event) {
        if let Event::ServerError(ServerError::Other(complaint)) = event {
            let _ = self.0.send(complaint);
        }
    }

    /// Ends if a request on `subject` that is sent after this call is forbidden, or its reply is.
    pub(crate) fn of_request(&self, subject: &str) -> impl Future<Output = Error> + use<> {
        let (mut complaints, subject) = (self.0.subscribe(), subject.to_owned());
        async move {
            loop {
                match complaints.recv().await {
                    Ok(complaint) => match read(&complaint, &subject) {
                        Some(error) => return error,
                        None => continue,
                    },
                    Err(RecvError::Lagged(_)) => {}
                    Err(RecvError::Closed) => std::future::pending().await,
                }
            }
        }
    }
}

fn read(complaint: &str, sent: &str) -> Option<Error> {
    let (action, rest) = complaint.split_once(" to \"")?;
    let (subject, _) = rest.rsplit_once('"')?;
    let action = match action.strip_prefix("Permissions Violation for ")? {
        "Publish" if subject == sent => PUBLISH,
        "Subscription" if subject.starts_with("_INBOX") => SUBSCRIBE,
        _ => return None,
    };
    Some(Error::Denied {
        action,
        subject: subject.to_owned(),
    })
}

const PUBLISH: &str = "publish on";
pub(crate) const SUBSCRIBE: &str = "subscribe to";
