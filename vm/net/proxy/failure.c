#include "vm/net/proxy/failure.h"

#define BAD_REQUEST 400, "Bad Request", "error"
#define BAD_GATEWAY 502, "Bad Gateway", "error"

static const struct failure_info failures[] = {
	[FAILURE_NONE] = { 200, "OK", "allowed", "completed", "" },
	[FAILURE_CLIENT_GONE] = { 499, "Client Closed Request", "allowed", "client_disconnected",
				  "" },
	[FAILURE_DENIED] = { 403, "Forbidden", "denied", "policy_denied",
			     "a header is repeated or holds a control character" },
	[FAILURE_INVALID_HTTP] = { BAD_REQUEST, "invalid_http", "the request is not valid HTTP" },
	[FAILURE_INVALID_REQUEST] = { BAD_REQUEST, "invalid_request",
				      "the request has no Host, or its length is unclear" },
	[FAILURE_INVALID_BODY] = { BAD_REQUEST, "invalid_request_body",
				   "the request's body is cut short or badly chunked" },
	[FAILURE_HTTP_VERSION] = { BAD_REQUEST, "http_version_not_supported",
				   "only HTTP/1.0 and HTTP/1.1 are inspected; others need a "
				   "tunnel" },
	[FAILURE_CONNECT_BODY] = { BAD_REQUEST, "connect_body_not_supported",
				   "CONNECT cannot have a body" },
	[FAILURE_INVALID_CONNECT] = { BAD_REQUEST, "invalid_connect",
				      "bytes were sent before CONNECT was answered" },
	[FAILURE_TRAILERS] = { BAD_REQUEST, "request_trailers_not_supported",
			       "a request cannot have trailers" },
	[FAILURE_UPGRADE] = { BAD_REQUEST, "upgrades_not_supported",
			      "the only upgrade is WebSocket, under a rule with \"websocket\": "
			      "true" },
	[FAILURE_CONNECTION_HEADER] = { BAD_REQUEST, "invalid_connection_header",
					"Connection cannot name Host or the body's framing" },
	[FAILURE_CLIENT_TLS] = { BAD_REQUEST, "client_tls_failed",
				 "the client ended the TLS handshake; it must trust the file "
				 "that SSL_CERT_FILE names and offer HTTP/1.1, or have a tcp:// "
				 "rule" },
	[FAILURE_EXPECTATION] = { 417, "Expectation Failed", "error", "expectation_not_supported",
				  "the only expectation is 100-continue" },
	[FAILURE_HEAD_SIZE] = { 431, "Request Header Fields Too Large", "error",
				"headers_too_large", "the headers are over 64 KiB or 100 fields" },
	[FAILURE_UPSTREAM] = { BAD_GATEWAY, "upstream_or_transport_error",
			       "the server's answer is not valid HTTP" },
	[FAILURE_UPSTREAM_CERTIFICATE] = { BAD_GATEWAY, "upstream_certificate_not_verified",
					   "the server's certificate is not trusted" },
	[FAILURE_UPSTREAM_UPGRADE] = { BAD_GATEWAY, "upstream_upgrade_not_supported",
				       "the server switched to a protocol that was not asked for" },
	[FAILURE_UPSTREAM_HEAD_SIZE] = { BAD_GATEWAY, "upstream_headers_too_large",
					 "the server's headers are over 64 KiB or 100 fields" },
	[FAILURE_UPSTREAM_COMPRESSION] = { BAD_GATEWAY, "upstream_compression_not_supported",
					   "the server's answer is in an encoding that the proxy "
					   "cannot read" },
	[FAILURE_PROXY] = { BAD_GATEWAY, "proxy_error", "the proxy failed" },
	[FAILURE_CLOSED] = { 503, "Service Unavailable", "error", "proxy_closed_or_policy_updated",
			     "the policy was replaced or the sandbox is stopping" },
	[FAILURE_TIMEOUT] = { 504, "Gateway Timeout", "error", "timeout",
			      "nothing arrived for too long" },
};

const struct failure_info *failure_info(enum failure failure)
{
	return &failures[failure];
}
