#include "serve/gateway/network_rules.h"

#include <ctype.h>

#include "sandbox/kept_spec.h"
#include "sandbox/owner.h"
#include "sandbox/spec_vm.h"
#include "serve/gateway/gateway.h"
#include "vm/net/proxy/policy.h"
#include "vm/net/proxy/rules.h"

#define EVERYWHERE "0.0.0.0/0"

static struct policy *allowed;

bool network_rules_open(struct err *err)
{
	struct network_options options = spec_network_options(&gateway.base);

	options.proxy = true;

	AUTO(cJSON_Delete) cJSON *document = network_policy(&options, err);

	return document && (allowed = policy_parse(document, NULL, err));
}

/* An item of allowOut. */
struct destination {
	struct origin origin;
	bool subdomains;
};

static bool read_destination(const char *item, struct destination *destination)
{
	AUTO(free) char *text = xstrdup(item);

	for (char *at = text; *at; at++)
		*at = (char)tolower((unsigned char)*at);
	if (has_suffix(text, "/32"))
		text[strlen(text) - strlen("/32")] = '\0';
	destination->subdomains = skip_prefix(text, "*.");

	const char *host = destination->subdomains ? text + strlen("*.") : text;

	return !strchr(host, ':') &&
	       origin_from_authority(SCHEME_HTTPS, host, strlen(host), &destination->origin) &&
	       !(destination->subdomains && destination->origin.is_address);
}

static void set_field(cJSON *rule, const char *key, cJSON *value)
{
	cJSON_DeleteItemFromObjectCaseSensitive(rule, key);
	if (value)
		json_add(rule, key, value);
}

/* A rule for subdomains must not give way to one for their parent alone. */
static void add_rule(cJSON *rules, const cJSON *rule)
{
	AUTO(free) char *name = rule_name(rule);

	if (!cJSON_IsTrue(json_get(rules_find(rules, name), "subdomains")))
		rules_put(rules, rule);
}

static const cJSON *document_of(const struct rule *rule)
{
	return cJSON_GetArrayItem(json_get(allowed->document, "allow"),
				  (int)(rule - allowed->rules));
}

/* Adds the operator's rule for that scheme and port, narrowed to the destination. */
static bool add_narrowed(cJSON *rules, const struct destination *destination, enum scheme scheme,
			 uint16_t port)
{
	AUTO(free) char *authority = xasprintf("%s:%u", destination->origin.host, port);
	struct origin origin;
	const struct rule *wide =
		origin_from_authority(scheme, authority, strlen(authority), &origin)
			? policy_find(allowed, &origin)
			: NULL;

	if (!wide)
		return false;

	AUTO(cJSON_Delete) cJSON *rule =
		wide->is_public ? cJSON_CreateObject() : cJSON_Duplicate(document_of(wide), true);

	if (wide->is_public) {
		json_add_bool(rule, "publicOnly", true);
		json_add_bool(rule, "websocket", true);
	}
	if (scheme != SCHEME_TCP) {
		set_field(rule, "origin", cJSON_CreateString(origin.text));
		set_field(rule, "subdomains",
			  destination->subdomains && (wide->subdomains || wide->is_public)
				  ? cJSON_CreateTrue()
				  : NULL);
	}
	if (scheme != SCHEME_TCP || !wide->is_public)
		add_rule(rules, rule);
	return scheme != SCHEME_TCP || !wide->is_public;
}

/* False if the operator allows nothing of it. */
static bool add_destination(cJSON *rules, const struct destination *destination)
{
	bool found = false;

	for (const struct rule *rule = allowed->rules; rule < allowed->rules + allowed->rule_count;
	     rule++) {
		if (rule->is_public) {
			found |= add_narrowed(rules, destination, SCHEME_HTTPS, 443);
			found |= add_narrowed(rules, destination, SCHEME_HTTP, 80);
		} else if (destination->subdomains &&
			   is_subdomain(rule->origin.host, destination->origin.host)) {
			add_rule(rules, document_of(rule));
			found = true;
		} else {
			found |= add_narrowed(rules, destination, rule->origin.scheme,
					      rule->origin.port);
		}
	}
	return found;
}

static bool lists(const struct sandbox_record *record, const char *key, const char *item)
{
	AUTO(strlist_release) struct strlist items = { 0 };

	json_strings(json_get(record->network, key), &items);
	return strlist_contains(&items, item);
}

/* The operator may have taken some of the destinations away since they were checked. */
static cJSON *make_rules(const struct sandbox_record *record)
{
	const cJSON *item;

	if (lists(record, "allowOut", EVERYWHERE) ||
	    (!record->no_internet && !lists(record, "denyOut", EVERYWHERE) &&
	     !cJSON_GetArraySize(json_get(record->network, "allowOut"))))
		return cJSON_Duplicate(json_get(allowed->document, "allow"), true);

	cJSON *rules = cJSON_CreateArray();

	cJSON_ArrayForEach(item, json_get(record->network, "allowOut")) {
		struct destination destination;

		if (json_string(item) && read_destination(item->valuestring, &destination))
			add_destination(rules, &destination);
	}
	return rules;
}

static bool check_destination(const char *item, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *rules = cJSON_CreateArray();
	struct destination destination;

	if (streq(item, EVERYWHERE) || streq(item, "::/0"))
		return true;
	if (!read_destination(item, &destination))
		return err_set(
			err, ERR_USAGE,
			"'%.100s' in allowOut, which takes domains and single IPv4 addresses",
			item);
	if (add_destination(rules, &destination))
		return true;
	err_set(err, ERR_INVALID, "this gateway lets no sandbox reach %s", item);
	return err_hint(err, "its operator can start it with `esq gateway --allow '%s'`", item);
}

static bool read_list(const struct sandbox_record *record, const char *key, struct strlist *items,
		      struct err *err)
{
	const cJSON *list = json_get(record->network, key);

	return !list || (json_strings(list, items) && items->count <= POLICY_RULE_LIMIT) ||
	       err_set(err, ERR_INVALID, "%s must be a list of %d strings at most", key,
		       POLICY_RULE_LIMIT);
}

bool network_rules_check(const struct sandbox_record *record, struct err *err)
{
	AUTO(strlist_release) struct strlist allow = { 0 };
	AUTO(strlist_release) struct strlist deny = { 0 };

	if (!read_list(record, "allowOut", &allow, err) ||
	    !read_list(record, "denyOut", &deny, err))
		return false;
	if (deny.count && !record->no_internet && !strlist_contains(&deny, EVERYWHERE))
		return err_set(err, ERR_USAGE,
			       "a denyOut without " EVERYWHERE "; deny that, and list allowOut");
	for (size_t i = 0; i < allow.count; i++)
		if (!check_destination(allow.items[i], err))
			return false;

	AUTO(cJSON_Delete) cJSON *rules = make_rules(record);

	return cJSON_GetArraySize(rules) <= POLICY_RULE_LIMIT ||
	       err_set(err, ERR_INVALID, "allowOut would take more than %d rules; list fewer hosts",
		       POLICY_RULE_LIMIT);
}

void network_rules_to_spec(const struct sandbox_record *record, struct sandbox_spec *spec)
{
	strlist_release(&spec->grants.allow);
	strlist_release(&spec->grants.deny);
	cJSON_Delete(spec->grants.rules);
	spec->grants.rules = make_rules(record);
	spec->grants.proxy = SWITCH_ON;
	spec_copy_field(spec, &gateway.base, SPEC_FIELD(grants.upstream_proxy));
	spec_copy_field(spec, &gateway.base, SPEC_FIELD(grants.upstream_ca));
}

bool network_rules_send(const struct sandbox_record *record, const struct client *client,
			struct err *err)
{
	AUTO(cJSON_Delete) cJSON *now = client_request(client, "GET", "/proxy/api", NULL, err);
	cJSON *policy = json_get(now, "policy");
	AUTO(cJSON_Delete) cJSON *rules = make_rules(record);

	/* A new policy closes every connection. */
	if (!policy || cJSON_Compare(json_get(policy, "allow"), rules, true))
		return policy;
	set_field(policy, "allow", take_ptr(&rules));

	AUTO(cJSON_Delete) cJSON *reply = client_request(client, "PUT", "/proxy/api", policy, err);

	return reply;
}

bool network_rules_apply(const struct sandbox_record *record, const struct client *client,
			 struct err *err)
{
	AUTO(spec_release) struct sandbox_spec spec = { 0 };

	if (!kept_spec_read(&spec, record->id, err))
		return false;

	AUTO(cJSON_Delete) cJSON *before = spec_to_json(&spec, false);

	network_rules_to_spec(record, &spec);

	AUTO(cJSON_Delete) cJSON *after = spec_to_json(&spec, false);

	return (cJSON_Compare(before, after, true) || kept_spec_write(&spec, record->id, err)) &&
	       (!owner_is_alive(client->dir) || network_rules_send(record, client, err));
}
