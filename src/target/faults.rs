//! Errors of the stores and of Kubernetes, in the protocol's terms.

use std::time::Duration;

use super::redact::without_values;
use crate::api::Finding;
use crate::storage::{self, ErrorKind};
use crate::upgrade::{Code, Fault, FaultKind};

impl Fault {
    /// `lasting` is the code for an error that is about the file itself.
    pub fn of_storage(error: &storage::Error, lasting: Code) -> Self {
        let (kind, code) = match error.kind() {
            ErrorKind::Unreachable => (FaultKind::Unavailable, Code::StoreUnreachable),
            ErrorKind::NotAllowed => (FaultKind::Final, Code::NotAllowed),
            ErrorKind::Checksum => (FaultKind::Final, Code::ChecksumMismatch),
            ErrorKind::Denied => (FaultKind::Final, Code::StoreDenied),
            ErrorKind::Invalid | ErrorKind::NotFound | ErrorKind::Unsound => {
                (FaultKind::Final, lasting)
            }
        };
        let policy = error.policy().map(str::to_owned);
        Self::new(kind, Finding { policy, ..Finding::error(code, error.to_string()) })
    }
}

const KUBERNETES_DEADLINE: Duration = Duration::from_secs(15);

/// Makes a call to Kubernetes under a deadline. `doing` completes "Kubernetes would not …".
pub async fn ask_kubernetes<T>(
    doing: &str,
    call: impl Future<Output = kube::Result<T>>,
) -> Result<T, Fault> {
    let answer = tokio::time::timeout(KUBERNETES_DEADLINE, call).await;
    let answer = answer.unwrap_or_else(|late| Err(kube::Error::Service(late.into())));
    answer.map_err(|error| kubernetes_fault(doing, &error))
}

fn kubernetes_fault(doing: &str, error: &kube::Error) -> Fault {
    match error {
        kube::Error::Api(status) if matches!(status.code, 400 | 403 | 422) => Fault::lasting(
            Code::KubernetesRejected,
            format!("Kubernetes would not {doing}: {}", without_values(&status.message)),
            "Correct the spec or the controller's permissions, then change retryNonce.",
        ),
        kube::Error::Api(status) if status.code < 500 => Fault::unavailable(
            Code::KubernetesRejected,
            format!("Kubernetes would not {doing}: {}", status.message),
        ),
        _ => Fault::new(
            FaultKind::Unanswered,
            Finding::error(
                Code::KubernetesUnreachable,
                format!("Kubernetes did not answer when asked to {doing}: {error}"),
            ),
        ),
    }
}
