//! `/metrics`. It covers every key's traffic, so an ordinary key may not read it.

use axum::response::IntoResponse;
use http::{HeaderMap, header};

use super::{Admin, Error};
use crate::{proxy::Response, telemetry::Metrics};

impl Admin {
    pub async fn metrics(&self, headers: &HeaderMap) -> Response {
        let page = async {
            self.rights(headers).await?.may_read()?;
            let page = self.shared.proxy.metrics_page();
            page.map_err(|_| Error::unavailable("the metrics cannot be written"))
        };
        let typed = |page| ([(header::CONTENT_TYPE, Metrics::CONTENT_TYPE)], page);
        page.await.map(typed).into_response()
    }
}
