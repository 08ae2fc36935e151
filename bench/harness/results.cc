#include "harness/results.h"
#include "harness/cachegrind.h"
#include "harness/sweep.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <utility>

namespace bench
{
namespace
{

struct Incident {
    const char *scenario;
    const char *metric;
    const char *title;
    const char *reported;
};

constexpr Incident incidents[] = {
    {"dirty/clean-64k", "time", "one sync pass, 64,000 clean vnodes", "17 ms"},
    {"flush/locked-457", "time", "one block written to a locked file", "48 ms (i486)"},
    {"ports/report", "time", "one connect(), 40,000 sockets", "seconds"},
    {"slab/contended", "worst_hot_ns", "worst free, node lock contended", "249 us"},
    {"route/hot-2cpu", "time", "one packet, two CPUs on one route", "47 us waiting"},
    {"route/full-v4", "time", "one lookup, full IPv4 table", "-"},
};

double median(std::vector<double> values)
{
    std::sort(values.begin(), values.end());
    return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

// Three significant digits at least, and commas between thousands.
std::string format_number(double value)
{
    char text[64];
    int decimals = value >= 100 || value == 0 ? 0 : value >= 10 ? 1 : 2;

    snprintf(text, sizeof(text), "%.*f", decimals, value);
    std::string number = text;
    for (size_t end = std::min(number.find('.'), number.size()); end > 3; end -= 3)
        number.insert(end - 3, ",");
    return number;
}

std::string format_figure(const std::string &metric, double value)
{
    bool is_time = metric == "time" || metric.find("_ns") != std::string::npos;

    return is_time ? format_time(value) : format_number(value);
}

bool is_of_tail(const std::string &metric)
{
    return metric == "calls" || (metric[0] == 'p' && isdigit(metric[1]));
}

std::string format_ratio(double rival, double own)
{
    return own > 0 ? format_number(rival / own) + "x" : "-";
}

} // namespace

std::string format_time(double ns)
{
    for (const char *unit : {" ns", " us", " ms"}) {
        if (ns < 1000)
            return format_number(ns) + unit;
        ns /= 1000;
    }
    return format_number(ns) + " s";
}

bool is_incident(const std::string &scenario, const std::string &implementation)
{
    return (implementation == "original" || implementation == "nostall") &&
           std::any_of(std::begin(incidents), std::end(incidents),
                       [&](const Incident &incident) { return scenario == incident.scenario; });
}

std::optional<std::string> Results::add(const std::string &scenario,
                                        const std::string &implementation, const Run &run)
{
    if (run.answer) {
        const auto &[who, answer] =
            first_answers.try_emplace(scenario, implementation, *run.answer).first->second;

        if (answer != *run.answer)
            return who;
    }
    if (is_sweep(scenario))
        return std::nullopt;
    if (!counts_lines(scenario))
        figures[scenario]["time"][implementation].push_back(run.ns);
    for (const auto &[metric, value] : run.counters)
        if (!is_of_tail(metric))
            figures[scenario][metric][implementation].push_back(value);
    return std::nullopt;
}

void Results::print_all(FILE *out) const
{
    const char *row = "%-22s %-13s %10s   %-10s %10s %12s\n";

    fputc('\n', out);
    fprintf(out, row, "scenario", "metric", "nostall", "rival", "its figure", "ratio");
    for (const auto &[scenario, metrics] : figures) {
        for (const auto &[metric, sides] : metrics) {
            double own = sides.count("nostall") ? median(sides.at("nostall")) : NAN;
            std::string shown = std::isnan(own) ? "-" : format_figure(metric, own);

            if (sides.size() == sides.count("nostall"))
                fprintf(out, "%-22s %-13s %10s\n", scenario.c_str(), metric.c_str(), shown.c_str());
            for (const auto &[rival, values] : sides)
                if (rival != "nostall")
                    fprintf(out, row, scenario.c_str(), metric.c_str(), shown.c_str(),
                            rival.c_str(), format_figure(metric, median(values)).c_str(),
                            format_ratio(median(values), own).c_str());
        }
    }
}

void Results::print_incidents(FILE *out) const
{
    const char *row = "%-6s %-35s %14s %10s %10s %12s\n";
    bool any = false;

    for (const Incident &incident : incidents) {
        auto metrics = figures.find(incident.scenario);
        if (metrics == figures.end() || !metrics->second.count(incident.metric))
            continue;
        const Figures &sides = metrics->second.at(incident.metric);
        if (!sides.count("original") || !sides.count("nostall"))
            continue;

        double replica = median(sides.at("original")), own = median(sides.at("nostall"));
        std::string path = metrics->first.substr(0, metrics->first.find('/'));

        if (!std::exchange(any, true)) {
            fputc('\n', out);
            fprintf(out, row, "path", "incident", "report", "replica", "nostall", "ratio");
        }
        fprintf(out, row, path.c_str(), incident.title, incident.reported,
                format_time(replica).c_str(), format_time(own).c_str(),
                format_ratio(replica, own).c_str());
    }
    if (any)
        fputs("\nThe reports' figures come from their own machines. The ratio is replica / "
              "nostall, here.\n",
              out);
}

} // namespace bench
