#include "vm/net/proxy/company.h"

#include <strings.h>

static const char *first_set(const char *const *variables)
{
	for (; *variables; variables++) {
		const char *value = getenv(*variables);

		if (value && *value)
			return value;
	}
	return NULL;
}

static bool is_proxy_url(const char *url)
{
	const char *const *scheme = STRINGS("http://", "https://", "socks5://", "socks5h://");
	const char *rest = strstr(url, "://") ? NULL : url;

	for (; !rest && *scheme; scheme++)
		rest = skip_prefix(url, *scheme);
	return rest && *rest && is_printable_ascii(rest) && !strchr(rest, ' ');
}

static bool check_proxy_url(const char *url, struct err *err)
{
	if (!url)
		return true;
	if (!is_proxy_url(url)) {
		err_set(err, ERR_INVALID, "the upstream proxy is not an http, https or socks5 URL");
		return err_hint(err, "write it like http://proxy.example.org:8080");
	}

	const char *login = strstr(url, "://") ? strstr(url, "://") + strlen("://") : url;
	const char *login_end = strrchr(login, '@');

	/* Otherwise a part of the password would be taken for the host. */
	if (!login_end || strpbrk(login, "/?#@") == login_end)
		return true;
	err_set(err, ERR_INVALID, "the upstream proxy's user or password holds /, ?, # or @");
	return err_hint(err, "write them as %%2F, %%3F, %%23 and %%40");
}

bool company_proxy_read(const char *setting, struct company_proxy *out, struct err *err)
{
	*out = (struct company_proxy){ setting, setting,
				       first_set(STRINGS("no_proxy", "NO_PROXY")) };
	if (!setting)
		return true;
	if (streq(setting, "env")) {
		out->for_http =
			first_set(STRINGS("http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"));
		out->for_others =
			first_set(STRINGS("https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"));
	}
	return check_proxy_url(out->for_http, err) && check_proxy_url(out->for_others, err);
}

static bool is_bypassed(const char *list, const char *host)
{
	AUTO(free) char *copy = xstrdup(list ? list : "");
	char *rest = copy;
	size_t host_len = strlen(host);

	for (const char *item; (item = strsep(&rest, ", "));) {
		const char *name = item + strspn(item, "*.");
		size_t len = strlen(name);

		if (streq(item, "*"))
			return true;
		if (len && len <= host_len && strcasecmp(host + host_len - len, name) == 0 &&
		    (len == host_len || host[host_len - len - 1] == '.'))
			return true;
	}
	return false;
}

const char *company_proxy_for(const struct company_proxy *company, const struct rule *rule,
			      const struct origin *origin)
{
	const char *url = origin->scheme == SCHEME_HTTP ? company->for_http : company->for_others;

	/* That proxy picks the address itself, so it could not be held to a rule's list. */
	if (!url || rule->addresses.cidr_count || streq(origin->host, "localhost") ||
	    streq(origin->host, HOST_ALIAS) || is_subdomain(origin->host, "localhost") ||
	    is_bypassed(company->bypass, origin->host))
		return NULL;
	return url;
}
