/* From the settings to what delivery and the uploader need of them. */
#include "agent/delivery/delivery.h"

#include "config/config.h"
#include "uploader/uploader.h"

struct delivery_options delivery_options_of(const struct config *config)
{
	return (struct delivery_options){ .url = config->url,
					  .labels = &config->labels,
					  .state_dir = config->state_dir,
					  .store_bytes = config->store_bytes,
					  .store_age_ns = config->store_age_ns,
					  .protocol = config->protocol,
					  .http = &config->http,
					  .max_requests = config->upload_requests,
					  .interval_ns = config->interval_ns,
					  .backlog_rate = config->backlog_rate };
}

struct uploader_options delivery_uploader_options(const struct delivery_options *options)
{
	return (struct uploader_options){ .url = options->url,
					  .protocol = options->protocol,
					  .http = options->http,
					  .max_requests = options->max_requests };
}
