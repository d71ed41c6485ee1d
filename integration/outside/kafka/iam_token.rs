//! Our token beside that of `aws-msk-iam-auth`, AWS's own signer.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use brokerkeeper_aws::client::iam_token;

use super::java;
use crate::harness::*;

const PRINT_TOKENS: &str = r#"
public class Token {
    public static void main(String[] arguments) throws Exception {
        var handler = new software.amazon.msk.auth.iam.IAMOAuthBearerLoginCallbackHandler();
        handler.configure(java.util.Map.of(), "OAUTHBEARER", java.util.List.of());
        for (int count = 0; count < 10; count++) {
            var callback = new org.apache.kafka.common.security.oauthbearer.OAuthBearerTokenCallback();
            handler.handle(new javax.security.auth.callback.Callback[] {callback});
            System.out.println(callback.token().value());
        }
    }
}
"#;

/// The URL without its query, and each parameter as it is encoded. Which program made it is not signed, and an
/// empty path is `/`.
fn parts(token: &str) -> BTreeSet<String> {
    let url = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(token).unwrap()).unwrap();
    url.replace("/?", "?")
        .split(['?', '&'])
        .map(|part| if part.starts_with("User-Agent=") { "User-Agent" } else { part }.to_owned())
        .collect()
}

#[test]
#[ignore = "needs Java"]
fn the_token_is_that_of_aws_for_the_same_clock_and_keys() {
    let (aws, secret) = (Aws::new(), "dummy/Secret+Key");
    aws.write("Token.java", PRINT_TOKENS);
    for (region, session) in [("us-east-1", None), ("eu-central-2", Some("dummy+session/token=="))] {
        let mut command = java(&aws, "Token.java");
        command.envs([("AWS_REGION", region), ("AWS_ACCESS_KEY_ID", "DUMMY"), ("AWS_SECRET_ACCESS_KEY", secret)]);
        let tokens = run(command.envs(session.map(|token| ("AWS_SESSION_TOKEN", token)))).succeeds().stdout;
        // The signer reads the clock twice, and a token is shorter-lived when a second begins in between.
        let theirs = tokens.lines().map(parts).find(|token| token.contains("X-Amz-Expires=900")).expect(&tokens);
        let signed_at = theirs.iter().find_map(|part| part.strip_prefix("X-Amz-Date=")).unwrap();
        let signed_at = Duration::from_secs(signed_at.parse::<jiff::Timestamp>().unwrap().as_second() as u64);
        assert_eq!(
            parts(&iam_token("DUMMY", secret, session, region, SystemTime::UNIX_EPOCH + signed_at).unwrap()),
            theirs
        );
        assert!(theirs.iter().any(|part| part.starts_with("X-Amz-Signature=")));
    }
}
