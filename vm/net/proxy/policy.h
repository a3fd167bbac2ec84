/* What the guest may reach. A policy does not change once it is shared; any thread may read it. */
#ifndef ESQ_VM_NET_PROXY_POLICY_H
#define ESQ_VM_NET_PROXY_POLICY_H

#include <pthread.h>
#include <stdatomic.h>

#include "util/json.h"
#include "util/strlist.h"
#include "vm/net/proxy/address.h"
#include "vm/net/proxy/origin.h"

#define POLICY_SIZE_LIMIT (256 * KIB)
#define POLICY_RULE_LIMIT 64
#define POLICY_STRING_LIMIT (16 * KIB)

/* The key and the name of the rule for every public address. */
#define PUBLIC_RULE "public"

/* Strings here and in a rule point into the policy's document. */
struct credential {
	const char *header; /* in lower case; NULL if the rule has no credential */
	const char *placeholder;
	const char *prefix;
	const char *secret_env, *secret_file; /* exactly one is set */
	bool optional; /* a request without the placeholder passes as it is */
};

struct rule {
	struct origin origin;
	bool is_public; /* it has no origin, and covers what no other rule does */
	bool subdomains;
	bool websocket;
	const cJSON *methods, *paths, *path_prefixes; /* arrays of strings, or NULL */
	struct address_rule addresses;
	struct credential credential;
};

struct policy {
	cJSON *document; /* normalised, and valid to parse again */
	struct rule *rules;
	size_t rule_count;
	atomic_uint references;
	pthread_mutex_t secrets_lock;
	struct strlist secrets_seen; /* see vm/net/proxy/secrets.h */
};

/*
 * Checks a document, but reads no secret. A relative secretFile starts at dir, or is refused if
 * dir is NULL. Errors are ERR_INVALID, name the key and quote no value.
 */
struct policy *policy_parse(const cJSON *document, const char *dir, struct err *err);

struct policy *policy_retain(struct policy *policy);
void policy_release(struct policy *policy);
DEFINE_AUTO(policy_release, struct policy *)

/*
 * The rule that names the origin, else the nearest that covers it as a subdomain, else the public
 * one unless the origin is plainly private, else NULL.
 */
const struct rule *policy_find(const struct policy *policy, const struct origin *origin);

bool rule_allows_method(const struct rule *rule, const char *method);
bool rule_allows_path(const struct rule *rule, const char *path);

/* Whether a path and query may stand in a request at all. */
bool is_request_target(const char *target);

/* Whether a segment is . or .., counting %2e. If loosely, also as a lenient server might see one.
 */
bool has_dot_segment(const char *path, bool loosely);

bool is_printable_ascii(const char *text);

#endif
