/* Reading and changing the proxy's policy and log. */
#include "sandbox/grants.h"
#include "serve/api/routes.h"
#include "vm/net/proxy/events.h"
#include "vm/net/proxy/policy.h"
#include "vm/net/proxy/proxy.h"
#include "vm/net/proxy/rules.h"

struct proxy *request_proxy(const struct request *request, struct err *err)
{
	struct proxy *proxy = network_proxy(vm_info(request->lease.vm)->network);

	if (!proxy) {
		err_set(err, ERR_NOT_FOUND, "this sandbox runs without the proxy");
		err_hint(err, "start it with --allow, --proxy-config or --proxy");
	}
	return proxy;
}

static cJSON *describe_policy(struct proxy *proxy)
{
	AUTO(policy_release) struct policy *policy = proxy_policy(proxy);
	cJSON *reply = cJSON_CreateObject();

	json_add_bool(reply, "enabled", true);
	json_add(reply, "policy", cJSON_Duplicate(policy->document, true));
	return reply;
}

static bool replace_policy(struct request *request, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *document = request_json(request, err);

	return document && grants_replace_policy(request_grants(request), request->lease.vm,
						 document, request_is_trusted(request), err);
}

bool route_proxy_api(struct request *request, struct err *err)
{
	struct proxy *proxy = request_proxy(request, err);

	if (!proxy || (streq(request->method, "PUT") && !replace_policy(request, err)))
		return false;

	cJSON *reply = describe_policy(proxy);

	event_log_to_json(proxy_events(proxy), 0, json_add_array(reply, "events"));
	return reply_json(request, reply);
}

bool route_network_log(struct request *request, struct err *err)
{
	struct proxy *proxy = request_proxy(request, err);
	const char *given = strlist_get_env(&request->query, "after");
	uint64_t after = 0;

	if (!proxy)
		return false;
	if (given && !parse_uint(given, 0, JSON_MAX_INT, &after))
		return err_set(err, ERR_INVALID, "after must be an event's id");

	cJSON *reply = cJSON_CreateObject();

	event_log_to_json(proxy_events(proxy), (int64_t)after, json_add_array(reply, "events"));
	return reply_json(request, reply);
}

static bool change_origins(struct request *request, bool allows, struct err *err)
{
	struct proxy *proxy = request_proxy(request, err);
	AUTO(cJSON_Delete) cJSON *body =
		proxy ? request_fields(request, STRINGS("origins"), err) : NULL;
	const char *origins = json_string(json_get(body, "origins"));

	if (!body)
		return false;
	if (!origins || !origins[strspn(origins, ", ")])
		return err_set(err, ERR_INVALID, "name at least one origin or preset");
	return (allows ? grants_allow : grants_deny)(request_grants(request), request->lease.vm,
						     origins, err) &&
	       reply_json(request, describe_policy(proxy));
}

bool route_network_allow(struct request *request, struct err *err)
{
	return change_origins(request, true, err);
}

bool route_network_deny(struct request *request, struct err *err)
{
	return change_origins(request, false, err);
}

bool route_network_keys(struct request *request, struct err *err)
{
	struct proxy *proxy = request_proxy(request, err);
	const char *const *keys =
		STRINGS("name", "url", "secret", "header", "prefix", "placeholder");
	AUTO(cJSON_Delete) cJSON *body = proxy ? request_fields(request, keys, err) : NULL;
	AUTO(cJSON_Delete) cJSON *credential = cJSON_CreateObject();
	const char *name = json_string(json_get(body, "name"));
	const char *url = json_string(json_get(body, "url"));
	const char *secret = json_string(json_get(body, "secret"));

	if (!body)
		return false;
	if (!name || !url || !secret)
		return err_set(err, ERR_INVALID, "name, url and secret must be strings");

	struct origin origin;

	/* A key brings a rule for its origin with it. */
	if (origin_from_url(url, &origin) &&
	    grants_is_denied(request_grants(request), origin.text)) {
		request->reply.status = 403;
		return err_set(err, ERR_FORBIDDEN, "%s is denied", origin.text);
	}

	/* Apart from any variable that the policy's own rules name. */
	AUTO(free) char *variable = xasprintf(LENT_PREFIX "%s", name);

	json_add_string(credential, "secretEnv", variable);
	for (const char *const *key = STRINGS("header", "prefix", "placeholder"); *key; key++)
		json_add_string(credential, *key, json_string(json_get(body, *key)));
	json_add_bool(credential, "optional", true);
	json_add_bool(credential, "loopbackHttp", true);
	return proxy_add_credential(proxy, url, credential, secret, err) &&
	       reply_json(request, describe_policy(proxy));
}
