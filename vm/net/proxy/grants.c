#include "vm/net/proxy/grants.h"

/* By naming a variable so, its owner offers it to any rule. */
#define OFFERED_PREFIX "EXTERNAL_SANDBOX_"

/* The power that a rule holds, as text; NULL if it holds none. */
static char *grant_of(const struct rule *rule)
{
	const struct credential *credential = &rule->credential;
	struct buf text = { 0 };

	if (credential->secret_env && skip_prefix(credential->secret_env, OFFERED_PREFIX))
		return NULL;
	if (credential->header)
		return xasprintf("%s %d %s", rule->origin.text, rule->subdomains,
				 credential->secret_env ? credential->secret_env
							: credential->secret_file);
	if (rule->is_public)
		return xstrdup(PUBLIC_RULE);
	if (rule->origin.scheme != SCHEME_TCP)
		return NULL;
	buf_printf(&text, "%s %d", rule->origin.text, rule->addresses.allow_private);
	for (size_t i = 0; i < rule->addresses.cidr_count; i++)
		buf_printf(&text, " %s/%u", address_format(&rule->addresses.cidrs[i].base).text,
			   rule->addresses.cidrs[i].prefix);
	return buf_detach(&text);
}

void grants_add(struct strlist *grants, const struct policy *policy)
{
	for (size_t i = 0; i < policy->rule_count; i++) {
		AUTO(free) char *grant = grant_of(&policy->rules[i]);

		if (grant && !strlist_contains(grants, grant))
			strlist_add(grants, grant);
	}
}

bool grants_cover(const struct strlist *grants, const struct policy *policy, struct err *err)
{
	for (size_t i = 0; i < policy->rule_count; i++) {
		const struct rule *rule = &policy->rules[i];
		AUTO(free) char *grant = grant_of(rule);

		if (!grant || strlist_contains(grants, grant))
			continue;
		err_set(err, ERR_INVALID,
			"allow[%zu]: %s needs the key in the address that esq printed", i,
			rule->is_public            ? "the public rule"
			: !rule->credential.header ? "a new tunnel"
			: rule->credential.secret_file
				? "a new use of a secret file"
				: "a new use of a variable not named " OFFERED_PREFIX "*");
		return err_hint(err, "or put the rule in the file given to --proxy-config");
	}
	return true;
}
