#include "vm/net/proxy/policy.h"

#include <strings.h>

#include "vm/net/proxy/redact.h"

struct policy *policy_retain(struct policy *policy)
{
	policy->references++;
	return policy;
}

void policy_release(struct policy *policy)
{
	if (!policy || --policy->references)
		return;
	for (size_t i = 0; i < policy->rule_count; i++)
		free(policy->rules[i].addresses.cidrs);
	free(policy->rules);
	cJSON_Delete(policy->document);
	secrets_release(&policy->secrets_seen);
	pthread_mutex_destroy(&policy->secrets_lock);
	free(policy);
}

static bool may_be_public(const struct origin *origin)
{
	struct address address;

	if (address_parse(origin->host, &address))
		return address_permitted(&(struct address_rule){ 0 }, &address);
	return strchr(origin->host, '.') && !is_subdomain(origin->host, "localhost") &&
	       !is_subdomain(origin->host, "internal");
}

const struct rule *policy_find(const struct policy *policy, const struct origin *origin)
{
	const struct rule *nearest = NULL, *widest = NULL;

	for (size_t i = 0; i < policy->rule_count; i++) {
		const struct rule *rule = &policy->rules[i];

		if (rule->is_public && may_be_public(origin))
			widest = rule;
		if (rule->origin.scheme != origin->scheme || rule->origin.port != origin->port)
			continue;
		if (streq(rule->origin.host, origin->host))
			return rule;
		if (rule->subdomains && is_subdomain(origin->host, rule->origin.host) &&
		    (!nearest || is_subdomain(rule->origin.host, nearest->origin.host)))
			nearest = rule;
	}
	return nearest ? nearest : widest;
}

static bool list_has(const cJSON *list, const char *text)
{
	const cJSON *item;

	cJSON_ArrayForEach(item, list)
		if (streq(item->valuestring, text))
			return true;
	return false;
}

bool rule_allows_method(const struct rule *rule, const char *method)
{
	return !rule->methods || list_has(rule->methods, method);
}

bool rule_allows_path(const struct rule *rule, const char *path)
{
	const cJSON *prefix;

	if ((!rule->paths && !rule->path_prefixes) || list_has(rule->paths, path))
		return true;
	cJSON_ArrayForEach(prefix, rule->path_prefixes) {
		const char *rest = skip_prefix(path, prefix->valuestring);

		if (rest && (!*rest || *rest == '/' || rest[-1] == '/'))
			return !has_dot_segment(path, true);
	}
	return false;
}

bool is_printable_ascii(const char *text)
{
	while (*text >= ' ' && *text <= '~')
		text++;
	return *text == '\0';
}

bool is_request_target(const char *target)
{
	return target[0] == '/' && target[1] != '/' && is_printable_ascii(target) &&
	       !strpbrk(target, " \\#");
}

/* The length of the first of the spellings that text starts with, or 0. */
static size_t spelled(const char *text, const char *const *spellings)
{
	for (; *spellings; spellings++)
		if (strncasecmp(text, *spellings, strlen(*spellings)) == 0)
			return strlen(*spellings);
	return 0;
}

bool has_dot_segment(const char *path, bool loosely)
{
	const char *const *dot = loosely ? STRINGS(".", "%2e", "%252e") : STRINGS(".", "%2e");
	const char *const *separator = loosely ? STRINGS("/", ";", "%2f", "%5c", "%3b", "%3f",
							 "%23", "%00", "%252f", "%255c")
					       : STRINGS("/");

	while (*path) {
		size_t len = spelled(path, separator);
		unsigned dots = 0;

		path += MAX(len, 1);
		for (; len && (len = spelled(path, dot)); path += len)
			dots++;
		if ((dots == 1 || dots == 2) && (!*path || spelled(path, separator)))
			return true;
	}
	return false;
}
