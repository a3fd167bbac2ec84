#include "serve/gateway/admission.h"

#include <sodium.h>

#include "serve/gateway/backend.h"
#include "serve/gateway/call.h"
#include "serve/gateway/keys.h"
#include "serve/gateway/routes.h"
#include "util/text.h"

static void end_call(struct request *request)
{
	struct call *call = call_of(request);

	if (call->free_state)
		call->free_state(call->state);
	client_free(call->client);
	record_release(&call->record);
	free(call->key);
	free(call);
}

char *sandbox_in_host(const char *host, uint16_t *port)
{
	AUTO(free) char *label = xstrndup(host, strcspn(host, ".:"));
	char *dash = strchr(label, '-');
	uint64_t number;

	if (!dash)
		return NULL;
	*dash = '\0';
	if (!parse_uint(label, 1, UINT16_MAX, &number) || !record_id_is_valid(dash + 1))
		return NULL;
	*port = (uint16_t)number;
	return xstrdup(dash + 1);
}

static const char *query_or_empty(const struct request *request, const char *name)
{
	const char *value = strlist_get_env(&request->query, name);

	return value ? value : "";
}

static bool is_signed_for(const struct request *request, const char *id)
{
	const char *offered = skip_prefix(query_or_empty(request, "signature"), "v1_");
	const char *expiry = query_or_empty(request, "signature_expiration");
	AUTO(free) char *text = xasprintf("%s:%s:%s:%s%s%s", query_or_empty(request, "path"),
					  streq(request->method, "POST") ? "write" : "read",
					  query_or_empty(request, "username"),
					  token_for("envd", id).text, *expiry ? ":" : "", expiry);
	unsigned char hash[crypto_hash_sha256_BYTES];
	char right[sodium_base64_ENCODED_LEN(sizeof(hash),
					     sodium_base64_VARIANT_ORIGINAL_NO_PADDING)];
	uint64_t seconds;

	crypto_hash_sha256(hash, (const unsigned char *)text, strlen(text));
	sodium_bin2base64(right, sizeof(right), hash, sizeof(hash),
			  sodium_base64_VARIANT_ORIGINAL_NO_PADDING);

	/* With a colon in it, the user's name could take over a part of the signed path. */
	return offered && streq(request->path, "/files") && strlen(offered) == strlen(right) &&
	       sodium_memcmp(offered, right, strlen(right)) == 0 &&
	       !strchr(query_or_empty(request, "username"), ':') &&
	       (!*expiry || parse_uint(expiry, (uint64_t)unix_ms() / 1000, INT64_MAX, &seconds));
}

/* A signed URL does not name its sandbox. */
static char *find_signer(const struct request *request)
{
	AUTO(strlist_release) struct strlist ids = { 0 };

	gateway.backend->list(&ids, &(struct err){ 0 });
	for (size_t i = 0; i < ids.count; i++)
		if (is_signed_for(request, ids.items[i]))
			return xstrdup(ids.items[i]);
	return NULL;
}

static bool refuse_token(struct request *request, struct err *err)
{
	return request_refuse(request, 401, err,
			      "the sandbox's access token or the URL's signature is missing, wrong "
			      "or expired");
}

static bool check_tokens(struct request *request, struct err *err)
{
	const struct call *call = call_of(request);
	const char *id = call->record.id;
	bool has_access = token_is(headers_get(&request->headers, "X-Access-Token"), "envd", id);
	bool has_traffic =
		token_is(headers_get(&request->headers, "E2B-Traffic-Access-Token"), "traffic", id);

	if (!key_exists(call->record.key))
		return request_refuse(request, 401, err,
				      "the key of this sandbox has been revoked");
	if (call->port == ENVD_PORT)
		return has_access || is_signed_for(request, id) || refuse_token(request, err);

	/* The interpreter runs code, so it is never public. Its SDKs send one token or the other.
	 */
	if (call->port == INTERPRETER_PORT)
		return has_access || has_traffic || refuse_token(request, err);
	request->is_visitor = !has_traffic;
	return has_traffic || !call->record.private_ports ||
	       request_refuse(
		       request, 403, err,
		       "this sandbox's ports are private; send its trafficAccessToken in the "
		       "header E2B-Traffic-Access-Token");
}

static const struct route *admit_to_sandbox(struct request *request, const char *id,
					    struct err *err)
{
	struct call *call = call_of(request);

	if (!(call->client = gateway.backend->find(&call->record, id, err)) ||
	    !check_tokens(request, err) || !request_let_in(request, err) ||
	    !gateway.backend->wake(&call->record, call->client, err))
		return NULL;

	const struct route *route =
		route_match(call->port == ENVD_PORT ? envd_routes : port_routes, request, err);

	if (!route && err->kind == ERR_NOT_FOUND)
		refuse_feature(request, "this call into a sandbox", err);
	return route;
}

static char *identify_caller(const struct headers *headers)
{
	const char *key = headers_get(headers, "X-API-Key");
	const char *authorization = headers_get(headers, "Authorization");
	AUTO(free) char *of_page = access_offered_page_key(headers);

	if (!key && authorization)
		key = skip_prefix(authorization, "Bearer ");
	return key_identify(key ? key : of_page);
}

static const struct route *admit_to_gateway(struct request *request, struct err *err)
{
	struct call *call = call_of(request);
	const struct route *route = route_match(open_routes, request, err);

	call->key = identify_caller(&request->headers);
	if (route || err->kind != ERR_NOT_FOUND)
		return route;
	if (!call->key) {
		request_refuse(request, 401, err, "the API key is missing or wrong");
		err_hint(err, "set E2B_API_KEY to one that `esq gateway key add` has printed");
		return NULL;
	}
	if (!request_let_in(request, err))
		return NULL;
	route = route_match(control_routes, request, err);

	/* The SDKs would take a 404 to mean that the sandbox is gone. */
	if (!route && err->kind == ERR_NOT_FOUND)
		request_refuse(request, 501, err, "esq does not support %.16s %.200s",
			       request->method, request->path);
	if (!route || !gateway.backend->run_call || (route->flags & ROUTE_STREAMS_BODY))
		return route;
	call->route = *route;
	call->route.handler = gateway.backend->run_call;
	call->handler = route->handler;
	return &call->route;
}

const struct route *gateway_admit(struct request *request, struct err *err)
{
	struct call *call = request->context = xcalloc(1, sizeof(*call));
	const char *host = headers_get(&request->headers, "Host");
	const char *id = headers_get(&request->headers, "E2b-Sandbox-Id");
	const char *port = headers_get(&request->headers, "E2b-Sandbox-Port");
	AUTO(free) char *named = host ? sandbox_in_host(host, &call->port) : NULL;
	uint64_t number = ENVD_PORT;

	request->on_end = end_call;
	if (named)
		return admit_to_sandbox(request, named, err);
	if (id && port && !parse_uint(port, 1, UINT16_MAX, &number)) {
		err_set(err, ERR_INVALID, "E2b-Sandbox-Port must be a number from 1 to 65535");
		return NULL;
	}
	if (!id && !streq(request->path, "/files"))
		return admit_to_gateway(request, err);
	call->port = (uint16_t)number;
	if (id || (id = named = find_signer(request)))
		return admit_to_sandbox(request, id, err);
	refuse_token(request, err);
	return NULL;
}
