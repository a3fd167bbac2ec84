#include "serve/gateway/kubernetes/grant.h"

#include <inttypes.h>
#include <stdio.h>

#include "serve/gateway/keys.h"

char *grant_print(const struct grant *grant)
{
	AUTO(free) char *terms = xasprintf("%s-%s-%d-%" PRId64, grant->folder.text,
					   grant->label.text, grant->writes, grant->expires_at);

	return xasprintf("%s-%s", token_for("grant", terms).text, terms);
}

bool grant_parse(const char *text, int64_t now, struct grant *grant)
{
	AUTO(free) char *copy = xstrdup(text);
	char *rest = copy;
	const char *token = strsep(&rest, "-");
	uint64_t expires_at;

	if (!rest || !token_is(token, "grant", rest))
		return false;

	const char *folder = strsep(&rest, "-"), *label = strsep(&rest, "-");
	const char *writes = strsep(&rest, "-");

	if (!rest || !parse_uint(rest, (uint64_t)now, INT64_MAX, &expires_at))
		return false;
	*grant = (struct grant){ .writes = streq(writes, "1"), .expires_at = (int64_t)expires_at };
	snprintf(grant->folder.text, sizeof(grant->folder.text), "%s", folder);
	snprintf(grant->label.text, sizeof(grant->label.text), "%s", label);
	return true;
}

/* image/portable/collect.h explains "sending" and "collecting". */
bool grant_allows(const struct grant *grant, const char *method, const char *folder,
		  const char *name)
{
	bool gets = streq(method, "GET"), puts = streq(method, "PUT");

	if (!name)
		return grant->writes && gets && word_is_listed(folder, "sending collecting");
	if (streq(folder, "manifests"))
		return streq(name, grant->label.text) && (grant->writes ? puts : gets);
	if (!grant->writes)
		return gets && word_is_listed(folder, "parts uploads");
	if (streq(folder, "parts"))
		return puts || streq(method, "HEAD");
	if (streq(folder, "sending"))
		return puts || streq(method, "DELETE");
	return gets && streq(folder, "collecting");
}
