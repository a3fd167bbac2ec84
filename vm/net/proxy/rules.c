#include "vm/net/proxy/rules.h"

#include "util/text.h"
#include "vm/net/proxy/policy.h"

char *rule_name(const cJSON *rule)
{
	const char *tunnel = json_string(json_get(rule, "tunnel"));
	const char *origin = json_string(json_get(rule, "origin"));

	if (json_get(rule, PUBLIC_RULE))
		return xstrdup(PUBLIC_RULE);
	return tunnel ? xasprintf("tcp://%s", tunnel) : xstrdup(origin ? origin : "");
}

cJSON *rules_find(const cJSON *rules, const char *name)
{
	cJSON *rule;

	cJSON_ArrayForEach(rule, rules) {
		AUTO(free) char *own = rule_name(rule);

		if (streq(own, name))
			break;
	}
	return rule;
}

void rules_remove(cJSON *rules, const char *name)
{
	cJSON_Delete(cJSON_DetachItemViaPointer(rules, rules_find(rules, name)));
}

void rules_put(cJSON *rules, const cJSON *rule)
{
	AUTO(free) char *name = rule_name(rule);
	cJSON *old = rules_find(rules, name), *copy = cJSON_Duplicate(rule, true);

	if (old)
		cJSON_ReplaceItemViaPointer(rules, old, copy);
	else
		json_add(rules, NULL, copy);
}

void rules_drop_lent_keys(cJSON *rules)
{
	cJSON *rule;

	cJSON_ArrayForEach(rule, rules) {
		const char *name = json_string(json_get(json_get(rule, "credential"), "secretEnv"));

		if (name && skip_prefix(name, LENT_PREFIX))
			cJSON_DeleteItemFromObjectCaseSensitive(rule, "credential");
	}
}
