/* What all connections share: the CA, the log, and the policy with its edits. */
#include "vm/net/proxy/proxy_private.h"

#include "vm/net/proxy/allow.h"
#include "vm/net/proxy/ca.h"
#include "vm/net/proxy/grants.h"
#include "vm/net/proxy/secrets.h"

struct ca *proxy_ca(struct proxy *proxy, struct err *err)
{
	pthread_mutex_lock(&proxy->ca_lock);
	if (!proxy->ca)
		proxy->ca = ca_open(proxy->config.ca_file, err);

	struct ca *ca = proxy->ca;

	pthread_mutex_unlock(&proxy->ca_lock);
	return ca;
}

struct event_log *proxy_events(struct proxy *proxy)
{
	return proxy->events;
}

struct policy *proxy_policy(struct proxy *proxy)
{
	pthread_mutex_lock(&proxy->lock);
	struct policy *policy = policy_retain(proxy->policy);
	pthread_mutex_unlock(&proxy->lock);
	return policy;
}

static void install(struct proxy *proxy, struct policy *policy, bool close_connections)
{
	upstreams_set_policy(proxy->upstreams, policy);
	pthread_mutex_lock(&proxy->lock);
	struct policy *old = proxy->policy;

	proxy->policy = policy_retain(policy);
	for (size_t i = 0; close_connections && i < SLOT_COUNT; i++)
		slot_cancel(&proxy->slots[i]);
	pthread_mutex_unlock(&proxy->lock);
	policy_release(old);
}

static bool same_guest_env(const struct policy *one, const struct policy *other)
{
	const cJSON *a = json_get(one->document, "guestEnv");
	const cJSON *b = json_get(other->document, "guestEnv");

	return (!cJSON_GetArraySize(a) && !cJSON_GetArraySize(b)) || cJSON_Compare(a, b, true);
}

static bool replace(struct proxy *proxy, struct policy *policy, bool trusted, struct err *err)
{
	if (!same_guest_env(proxy->policy, policy)) {
		err_set(err, ERR_INVALID, "guestEnv cannot change while the sandbox runs");
		return err_hint(err, "send it back unchanged, or restart with a new policy file");
	}
	if ((!trusted && !grants_cover(&proxy->grants, policy, err)) || !secrets_check(policy, err))
		return false;
	if (trusted) {
		strlist_release(&proxy->grants);
		grants_add(&proxy->grants, policy);
	}
	install(proxy, policy, true);
	return true;
}

bool proxy_replace_policy(struct proxy *proxy, const cJSON *document, bool trusted, struct err *err)
{
	AUTO(policy_release) struct policy *policy = policy_parse(document, NULL, err);

	pthread_mutex_lock(&proxy->edit_lock);
	bool replaced = policy && replace(proxy, policy, trusted, err);
	pthread_mutex_unlock(&proxy->edit_lock);
	return replaced;
}

static bool widen(struct proxy *proxy, const cJSON *document, struct err *err)
{
	AUTO(policy_release) struct policy *policy = policy_parse(document, NULL, err);

	if (!policy)
		return false;
	secrets_collect(proxy->policy, &policy->secrets_seen);
	grants_add(&proxy->grants, policy);
	install(proxy, policy, false);
	return true;
}

bool proxy_allow(struct proxy *proxy, const char *words, struct err *err)
{
	pthread_mutex_lock(&proxy->edit_lock);
	AUTO(cJSON_Delete) cJSON *document = cJSON_Duplicate(proxy->policy->document, true);
	bool allowed = allow_add(document, words, err) && widen(proxy, document, err);
	pthread_mutex_unlock(&proxy->edit_lock);
	return allowed;
}

bool proxy_deny(struct proxy *proxy, const char *words, struct err *err)
{
	pthread_mutex_lock(&proxy->edit_lock);
	AUTO(cJSON_Delete) cJSON *document = cJSON_Duplicate(proxy->policy->document, true);
	AUTO(policy_release) struct policy *policy = allow_remove(document, words, false, err)
							     ? policy_parse(document, NULL, err)
							     : NULL;

	if (policy) {
		secrets_collect(proxy->policy, &policy->secrets_seen);
		strlist_release(&proxy->grants);
		grants_add(&proxy->grants, policy);
		install(proxy, policy, true);
	}
	pthread_mutex_unlock(&proxy->edit_lock);
	return policy;
}

bool proxy_add_credential(struct proxy *proxy, const char *url, const cJSON *credential,
			  const char *secret, struct err *err)
{
	pthread_mutex_lock(&proxy->edit_lock);
	AUTO(cJSON_Delete) cJSON *document = cJSON_Duplicate(proxy->policy->document, true);
	bool added = allow_add_credential(document, url, credential, err) &&
		     secret_provide(json_string(json_get(credential, "secretEnv")), secret, err) &&
		     widen(proxy, document, err);
	pthread_mutex_unlock(&proxy->edit_lock);
	return added;
}
