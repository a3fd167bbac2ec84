#include "vm/net/proxy/recall.h"

struct short_text policy_digest(const cJSON *document)
{
	AUTO(buf_release) struct buf text = { 0 };

	json_print(&text, document);
	return short_digest(text.data, text.len);
}

cJSON *policy_without_loans(const struct policy *policy)
{
	cJSON *document = cJSON_Duplicate(policy->document, true);
	cJSON *rule;

	cJSON_ArrayForEach(rule, json_get(document, "allow")) {
		const char *name = json_string(json_get(json_get(rule, "credential"), "secretEnv"));

		if (name && skip_prefix(name, LENT_PREFIX))
			cJSON_DeleteItemFromObjectCaseSensitive(rule, "credential");
	}
	return document;
}

static const cJSON *text_of(const struct policy *policy, const struct rule *rule)
{
	return cJSON_GetArrayItem(json_get(policy->document, "allow"), (int)(rule - policy->rules));
}

/* Whether other lacks a rule of policy for a name below host, or has it otherwise. */
static bool differs_below(const struct policy *policy, const struct policy *other, const char *host)
{
	for (const struct rule *rule = policy->rules; rule < policy->rules + policy->rule_count;
	     rule++) {
		const struct rule *match = policy_find(other, &rule->origin);

		if (is_subdomain(rule->origin.host, host) &&
		    !(match && cJSON_Compare(text_of(policy, rule), text_of(other, match), true)))
			return true;
	}
	return false;
}

static bool stays(const struct policy *base, const struct policy *edited, const struct rule *rule,
		  bool base_changed)
{
	const struct rule *match = policy_find(base, &rule->origin);
	const char *host = rule->origin.host;

	if (!match || (rule->subdomains && !match->subdomains))
		return false;
	if (!base_changed)
		return true;

	/* A rule for subdomains would take over from a stricter one below it that is left out. */
	return cJSON_Compare(text_of(edited, rule), text_of(base, match), true) &&
	       !(rule->subdomains &&
		 (differs_below(base, edited, host) || differs_below(edited, base, host)));
}

cJSON *policy_narrow(const struct policy *base, const struct policy *edited, bool base_changed)
{
	cJSON *document = cJSON_Duplicate(base->document, true);

	cJSON_DeleteItemFromObjectCaseSensitive(document, "allow");

	cJSON *rules = json_add_array(document, "allow");

	for (size_t i = 0; i < edited->rule_count; i++)
		if (stays(base, edited, &edited->rules[i], base_changed))
			json_add(rules, NULL,
				 cJSON_Duplicate(text_of(edited, &edited->rules[i]), true));
	return document;
}
