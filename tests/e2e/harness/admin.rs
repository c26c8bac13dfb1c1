//! The admin API, as its users call it.

use serde_json::Value;

use super::Rig;

impl Rig {
    pub fn token(&self) -> String {
        std::fs::read_to_string(self.data_dir.path().join("admin-token")).unwrap()
    }

    /// `call` is a method and a path, such as `GET /status`. An empty `secret` sends none.
    pub async fn admin_as(&self, secret: &str, call: &str, body: Value) -> (u16, Value) {
        let (method, path) = call.split_once(' ').unwrap();
        let url = self.url(&format!("/router/v1{path}"));
        let request = self.http.request(method.parse().unwrap(), url);
        let request = if secret.is_empty() { request } else { request.bearer_auth(secret) };
        let request = if body.is_null() { request } else { request.json(&body) };
        let response = request.send().await.unwrap();
        (response.status().as_u16(), response.json().await.unwrap())
    }

    /// With the token. It must succeed.
    pub async fn admin(&self, call: &str, body: Value) -> Value {
        let (status, answer) = self.admin_as(&self.token(), call, body).await;
        assert!(status < 300, "{call}: {status} {answer}");
        answer
    }

    pub async fn look(&self, path: &str) -> Value {
        self.admin(&format!("GET {path}"), Value::Null).await
    }
}
