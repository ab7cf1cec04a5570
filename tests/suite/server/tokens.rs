//! Which tokens are taken.

use flowact::server::{Server, ServerConfig};
use ring::{hmac, signature::KeyPair};
use serde_json::json;

use super::{harness::*, issuer::*};

const LIST: &str = "/v1/flows/talk/instances";

#[tokio::test]
async fn a_token_that_is_not_wholly_right_is_refused_with_the_cause() {
    let (api, _issuer) = serve_users(&["talk"], "", |builder| builder).await;
    let by_secret = |kid: &str, secret: &[u8]| {
        let key = hmac::Key::new(hmac::HMAC_SHA256, secret);
        signed(json!({"alg": "HS256", "kid": kid}), json!({}), |text| hmac::sign(&key, text).as_ref().into())
    };
    let cases = [
        (token_by(1, json!({"exp": 1})), "has expired"),
        (token_by(1, json!({"exp": null})), "lacks the claim `exp`"),
        (token_by(1, json!({"nbf": 99_999_999_999_u64})), "not yet valid"),
        (token_by(1, json!({"aud": "other"})), "another `aud`"),
        (token_by(1, json!({"aud": null})), "lacks the claim `aud`"),
        (token_by(1, json!({"iss": "other"})), "another `iss`"),
        (token_by(1, json!({"sub": ""})), "lacks the claim `sub`"),
        (token_by(1, json!({"sub": "a\0"})), "control character"),
        (signed(json!({"alg": "EdDSA", "kid": "1"}), json!({}), |text| key(2).sign(text).as_ref().into()), "known key"),
        (signed(json!({"alg": "none"}), json!({}), |_| Vec::new()), "no signed JWT"),
        (by_secret("1", key(1).public_key().as_ref()), "that key's algorithm"),
        (by_secret("shared", &[0; 32]), "known key"),
    ];
    for (token, cause) in cases {
        let (status, body) = api.with_key(&token).get(LIST).await;
        assert!(status == 401 && body.to_string().contains(cause), "{cause}: {body}");
    }
    assert_eq!(api.as_user("ada", &[]).get(LIST).await.0, 200);
}

#[tokio::test]
async fn a_new_key_is_fetched_once_for_all_who_wait_and_the_old_one_goes() {
    let (api, issuer) = serve_users(&["talk"], "", |builder| builder).await;
    let status = async |key| api.with_key(&token_by(key, json!({}))).get(LIST).await.0;
    assert_eq!((status(1).await, status(1).await, issuer.site.visits().len()), (200, 200, 1));
    *issuer.published.lock() = vec![2];
    assert_eq!(futures_util::future::join_all([2; 8].map(status)).await, [200; 8]);
    assert_eq!((issuer.site.visits().len(), status(1).await), (2, 401));
}

#[tokio::test]
async fn claims_name_the_tenant_and_the_roles_and_each_user_has_a_rate() {
    let settings = "tenant_claim = 'org'\nroles_claim = 'realm.roles'\nrequests_per_minute = 2";
    let who = "{kind: fixed_reply, output: {text: '{{ flow.user.id }} {{ flow.user.roles | join }}'}}";
    let (api, _issuer) = serve_users(&["who"], settings, |builder| builder.flow_text("who", who)).await;
    let of = |org| api.with_key(&token_by(1, json!({"org": org, "realm": {"roles": ["boss"]}})));
    let (_, run) = of("acme").post(&messages("who/x"), json!({"flow": {"user": {"id": "bo"}}})).await;
    assert_eq!(run["output"]["text"], "ada boss");
    assert_eq!((of("acme").get(&of_run(&run, "")).await.0, of("other").get(&of_run(&run, "")).await.0), (200, 404));
    assert_eq!(refusal(of("acme").get(&of_run(&run, "")).await), (429, "rate_limited".into()));
    assert_eq!(api.as_user("ada", &[]).get(&of_run(&run, "")).await.0, 401);
}

#[tokio::test]
async fn a_mistake_in_the_settings_is_named() {
    let runtime = crate::support::builder(&FLOWS).start().await.unwrap();
    let cases = [
        ("users = {}", "either `jwks_url` or `secret_env`"),
        ("users = {secret_env = 'CARGO_PKG_NAME'}", "at least 32 bytes"),
        ("users = {jwks_url = 'http://login.example.com'}", "https://"),
        ("users = {jwks_url = 'https://login.example.com', flows = ['tlak']}", "tlak"),
        (
            "keys = [{key = 'a', quota = {tokens = 1, per = '1h'}}, {key = 'b', quota = {tokens = 2, per = '1h'}}]",
            "different quotas",
        ),
    ];
    for (settings, cause) in cases {
        let mistake = Server::new(runtime.clone(), toml::from_str(settings).unwrap()).err().unwrap();
        assert!(mistake.message().contains(cause), "{mistake}");
    }
    assert!(toml::from_str::<ServerConfig>("users = {quota = {per = '1h'}}").is_err());
}
