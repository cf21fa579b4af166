//! NATS holds each user to her name.

mod permissions;
mod users;

use async_nats::{ConnectOptions, Event, ServerError};
use harken_sdk::Client;
use harken_tests::PATIENCE;
use tokio::sync::mpsc;

const POLICY: &str = "admin root;
allow ann on staff hide salary;
allow bob on staff;
allow door to publish on staff;
";

async fn log_in(url: &str, user: &str, password: &str) -> harken_sdk::Result<Client> {
    let connector = Client::builder(url).user(user).password(password);
    connector.connect().await
}

/// A plain NATS client with a login, which hears the server's complaints.
struct User {
    nats: async_nats::Client,
    complaints: mpsc::UnboundedReceiver<String>,
}

impl User {
    async fn log_in(url: &str, user: &str, password: &str) -> Self {
        let (complain, complaints) = mpsc::unbounded_channel();
        let options = ConnectOptions::with_user_and_password(user.into(), password.into())
            .custom_inbox_prefix(format!("_INBOX_{user}"))
            .request_timeout(Some(PATIENCE))
            .event_callback(move |event| {
                if let Event::ServerError(ServerError::Other(complaint)) = event {
                    let _ = complain.send(complaint);
                }
                async {}
            });
        let nats = options.connect(url).await.unwrap();
        Self { nats, complaints }
    }

    async fn cannot_publish(&mut self, subject: &str) {
        let sent = self.nats.publish(subject.to_owned(), "{}".into());
        sent.await.unwrap();
        self.hears(&format!("Publish to {subject:?}")).await;
    }

    async fn cannot_subscribe(&mut self, subject: &str) {
        let _kept = self.nats.subscribe(subject.to_owned()).await.unwrap();
        self.hears(&format!("Subscription to {subject:?}")).await;
    }

    async fn hears(&mut self, words: &str) {
        let complaint = tokio::time::timeout(PATIENCE, self.complaints.recv()).await;
        let complaint = complaint.expect(words).unwrap();
        assert!(complaint.contains(words), "{complaint}, not {words}");
    }

    /// All that `ann` must not do, when `bob` is another owner and `staff` a source.
    async fn is_confined_as_ann(&mut self) {
        let theirs = "topics.bob.pay topics.*.pay topics.> provisional.bob.> staff > \
            harken.results.> harken.rejected.> harken.log harken.api.> harken.annotate.> \
            harken.audit.> _INBOX.> _INBOX_bob.> $JS.> $O.>";
        for subject in theirs.split_whitespace() {
            self.cannot_subscribe(subject).await;
        }
        let theirs = "harken.api.bob.list harken.api.bob.read harken.api.root.remove_policy staff \
            topics.bob.pay topics.ann.pay harken.log harken.ask $JS.API.STREAM.MSG.GET.HARKEN_LOG \
            $JS.API.CONSUMER.CREATE.HARKEN_RESULTS $JS.API.DIRECT.GET.HARKEN_RESULTS _INBOX_bob.x";
        for subject in theirs.split_whitespace() {
            self.cannot_publish(subject).await;
        }
    }
}
