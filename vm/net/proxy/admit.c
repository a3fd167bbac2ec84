#include "vm/net/proxy/admit.h"

#include <strings.h>

#include "vm/net/proxy/allow_hint.h"
#include "vm/net/proxy/secrets.h"

#define deny(exchange, ...) exchange_fail_because(exchange, FAILURE_DENIED, __VA_ARGS__)

static const char *allow_hint;

void proxy_set_allow_hint(const char *text)
{
	allow_hint = text;
}

bool deny_origin(struct exchange *exchange)
{
	const char *origin = exchange->origin.text;

	deny(exchange, "%s is not allowed", origin);
	if (allow_hint)
		return err_hint(&exchange->why, "%s", allow_hint);
	if (streq(exchange->origin.host, "localhost") || streq(exchange->origin.host, "127.0.0.1"))
		return err_hint(&exchange->why,
				"no server in the guest listens there; for one on the host, use "
				"--allow %s",
				origin);
	return err_hint(&exchange->why,
			"to allow it, use --allow %s, or on the host: esq network "
			"allow %s",
			origin, origin);
}

static bool check_host_field(struct exchange *exchange, enum scheme scheme)
{
	const char *host = http_field(&exchange->request, "host");
	struct origin named;

	if (!host ||
	    (origin_from_authority(scheme, host, strlen(host), &named) &&
	     named.port == exchange->origin.port && streq(named.host, exchange->origin.host)))
		return true;
	return deny(exchange, "the Host header does not name %s", exchange->origin.text);
}

bool admit_connect(struct exchange *exchange)
{
	const char *target = exchange->request.target;
	struct origin tunnel;

	if (exchange->body.state != BODY_ENDED)
		return exchange_fail(exchange, FAILURE_CONNECT_BODY);
	if (!origin_from_authority(SCHEME_TCP, target, strlen(target), &tunnel) ||
	    !origin_from_authority(SCHEME_HTTPS, target, strlen(target), &exchange->origin))
		return deny(exchange, "CONNECT needs a port and " HOST_FORM);
	exchange->rule = policy_find(exchange->policy, &tunnel);
	if (exchange->rule && !exchange->rule->is_public) {
		exchange->origin = tunnel;
		return true;
	}

	/* Some clients, such as Node's fetch, ask for a tunnel for plain HTTP too. */
	const struct origin plain = origin_with_scheme(&tunnel, SCHEME_HTTP);
	const struct rule *plain_rule = policy_find(exchange->policy, &plain);

	exchange->rule = policy_find(exchange->policy, &exchange->origin);
	if (plain_rule ? !plain_rule->is_public : !exchange->rule && plain.port == 80) {
		exchange->origin = plain;
		exchange->rule = plain_rule;
	}
	if (!exchange->rule)
		return deny_origin(exchange);
	if (!check_host_field(exchange, plain.port == 80 ? SCHEME_HTTP : SCHEME_HTTPS))
		return false;
	return !exchange->wire->in.len || exchange_fail(exchange, FAILURE_INVALID_CONNECT);
}

static bool read_target(struct exchange *exchange, const struct origin *connected)
{
	const char *target = exchange->request.target;

	if (connected && target[0] == '/')
		exchange->origin = *connected;
	else if (!(target = origin_from_url(target, &exchange->origin)))
		return deny(exchange, "the request needs a whole URL with no user, and " HOST_FORM);
	exchange->target = xasprintf("%s%s", target[0] == '/' ? "" : "/", target);
	if (!is_request_target(exchange->target))
		return deny(exchange, "a URL must be ASCII, with no backslash, # or leading //");
	exchange->path = xstrndup(exchange->target, strcspn(exchange->target, "?"));
	if (connected && !streq(connected->text, exchange->origin.text))
		return deny(exchange, "this connection is for %s only", connected->text);
	return true;
}

static bool check_limits(struct exchange *exchange)
{
	const char *method = exchange->request.method;
	const char *origin = exchange->origin.text;

	if (streq(method, "CONNECT") || !rule_allows_method(exchange->rule, method))
		deny(exchange, "this method is not allowed for %s", origin);
	else if (!rule_allows_path(exchange->rule, exchange->path))
		deny(exchange, "this path is not allowed for %s", origin);
	else
		return true;
	if (allow_hint)
		return err_hint(&exchange->why, "%s", allow_hint);
	if (exchange->rule->credential.header)
		return err_hint(&exchange->why, "to allow it, edit that origin's rule on the host");
	return err_hint(&exchange->why, "to allow it, on the host: esq network allow %s", origin);
}

static bool check_upgrade(struct exchange *exchange)
{
	const struct http_head *request = &exchange->request;
	const char *protocol = http_field(request, "upgrade");

	/* An offer of HTTP/2 is dropped, as by a server that lacks it. */
	if (protocol && strcasecmp(protocol, "h2c") == 0)
		return true;
	if (!protocol)
		return !http_lists(request, "connection", "upgrade") ||
		       exchange_fail(exchange, FAILURE_UPGRADE);
	exchange->is_websocket =
		exchange->rule->websocket && strcasecmp(protocol, "websocket") == 0 &&
		streq(request->method, "GET") && exchange->body.state == BODY_ENDED;
	return exchange->is_websocket || exchange_fail(exchange, FAILURE_UPGRADE);
}

static bool check_credential(struct exchange *exchange)
{
	const struct credential *credential = &exchange->rule->credential;

	if (!credential->header)
		return true;

	const char *value = http_field(&exchange->request, credential->header);

	if (http_field_count(&exchange->request, credential->header) > 1)
		return deny(exchange, "a request to %s may carry the %s header only once",
			    exchange->origin.text, credential->header);
	if (credential->optional && !(value && streq(value, credential->placeholder)))
		return true;
	if (!value || !streq(value, credential->placeholder) ||
	    http_lists(&exchange->request, "connection", credential->header))
		return deny(exchange, "a request to %s must carry its placeholder in the %s header",
			    exchange->origin.text, credential->header);
	if (!secret_read(credential, &exchange->own_secret, &(struct err){ 0 }))
		return exchange_fail_because(
			exchange, FAILURE_PROXY,
			"the secret file for %s is missing, blank or not one line",
			exchange->origin.text);

	/* The file may have changed since the secrets were collected. */
	if (!strlist_contains(&exchange->secrets, exchange->own_secret.items[0]))
		strlist_add(&exchange->secrets, exchange->own_secret.items[0]);
	return true;
}

bool admit_request(struct exchange *exchange, const struct origin *connected)
{
	if (!read_target(exchange, connected))
		return false;
	exchange->rule = policy_find(exchange->policy, &exchange->origin);
	if (!exchange->rule)
		return deny_origin(exchange);
	return check_host_field(exchange, exchange->origin.scheme) && check_limits(exchange) &&
	       check_upgrade(exchange) && check_credential(exchange);
}
