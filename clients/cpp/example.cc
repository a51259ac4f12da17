// Feeds back a two-path channel, and prints how much of its energy the precoders reach. Given the BS's address, it does
// so again through a flawed radio, before and after calibrating it.
// Usage: tap_example [UE_ADDRESS [BS_ADDRESS]]. A token is taken from TAP_PEER_TOKEN.
#include <cmath>
#include <cstdlib>
#include <iostream>
#include <random>

#include "tap_client.h"

namespace {

constexpr std::size_t kRx = 2, kBlocks = 52, kUnusedBlocks = 4, kSurveyedUes = 40;

void AddPath(tap::MatrixArray& h, const tap::Config& config, double gain, double delay_s, double up, double across) {
  for (std::size_t block = kUnusedBlocks; block < h.pages; ++block)
    for (std::size_t tx = 0; tx < h.cols; ++tx)
      for (std::size_t rx = 0; rx < h.rows; ++rx) {
        const double row = tx % config.vertical, col = tx / config.vertical % config.horizontal;
        const double half_turns = row * up + (col + rx) * across - 2 * delay_s * block * config.resource_block_hz;
        h(rx, tx, block) += std::polar(gain, M_PI * half_turns);
      }
}

// |HW|^2 over |H|^2 / rank, which is 1 when equal-power beams span the channel.
double EnergyReached(const tap::MatrixArray& h, const tap::MatrixArray& w) {
  double received = 0, total = 0;
  for (const auto& value : h.values) total += std::norm(value);
  for (std::size_t block = 0; block < h.pages; ++block)
    for (std::size_t rx = 0; rx < h.rows; ++rx)
      for (std::size_t layer = 0; layer < w.cols; ++layer) {
        std::complex<double> gain;
        for (std::size_t tx = 0; tx < h.cols; ++tx) gain += h(rx, tx, block) * w(tx, layer, block);
        received += std::norm(gain);
      }
  return received * w.cols / total;
}

tap::MatrixArray RandomChannel(const tap::Config& config, std::mt19937& random) {
  std::uniform_real_distribution<double> delay_s(0, 500e-9), direction(-0.8, 0.8);
  tap::MatrixArray h(kRx, config.vertical * config.horizontal * config.polarisations, kBlocks);
  for (const double gain : {1e-5, 6e-6}) {
    const double delay = delay_s(random), up = direction(random), across = direction(random);
    AddPath(h, config, gain, delay, up, across);
  }
  return h;
}

// Each port has a phase and a delay of its own.
tap::MatrixArray ThroughFlawedRadio(tap::MatrixArray h, const tap::Config& config) {
  for (std::size_t block = 0; block < h.pages; ++block)
    for (std::size_t tx = 0; tx < h.cols; ++tx)
      for (std::size_t rx = 0; rx < h.rows; ++rx) {
        const double delay_s = 10e-9 * std::sin(tx * tx);
        h(rx, tx, block) *= std::polar(1.0, tx * tx - 2 * M_PI * delay_s * block * config.resource_block_hz);
      }
  return h;
}

void Show(const tap::Client& client, const tap::MatrixArray& channel) {
  const tap::Feedback feedback = client.Report(channel, 1e-12);
  std::cout << feedback.bits << " bits, rank " << feedback.precoder.cols << ", energy reached "
            << EnergyReached(channel, feedback.precoder);
  for (const double sinr_db : feedback.sinr_db) std::cout << ", SINR " << sinr_db << " dB";
  std::cout << "\n";
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string ue = argc > 1 ? argv[1] : "127.0.0.1:7101";
  tap::Config config;
  config.vertical = 2;
  config.horizontal = 4;
  config.polarisations = 2;
  if (const char* token = std::getenv("TAP_PEER_TOKEN")) config.token = token;
  const tap::Client client(ue, config);
  std::mt19937 random;
  const tap::MatrixArray channel = RandomChannel(config, random);
  Show(client, channel);
  tap::Config adaptive = config;
  adaptive.ue_chooses_rank = true;
  Show(tap::Client(ue, adaptive), channel);
  if (argc <= 2) return 0;

  Show(client, ThroughFlawedRadio(channel, config));
  std::vector<tap::MatrixArray> survey;
  while (survey.size() < kSurveyedUes) survey.push_back(ThroughFlawedRadio(RandomChannel(config, random), config));
  const tap::Calibrated outcome = tap::Calibrate(argv[2], config, survey);
  std::cout << outcome.summary << "\n";
  config.saved_link = outcome.saved_link;
  const tap::Client calibrated(ue, config);
  Show(calibrated, ThroughFlawedRadio(channel, config));
  Show(calibrated, ThroughFlawedRadio(RandomChannel(config, random), config));
} catch (const std::runtime_error& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
