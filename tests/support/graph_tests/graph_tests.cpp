// A small GoogleTest binary with the flags and files of hipDNN's integration tests. Its tests
// build pointwise graphs, and it has its own loader of bundles. QUIRK makes it misbehave.
#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <random>
#include <sstream>

#include "json.hpp"

namespace fs = std::filesystem;
using std::string;
using std::to_string;

static fs::path capture_dir;

static bool quirk(const string& name) {
  const char* set = std::getenv("QUIRK");
  return set && set == name;
}

static Json parsed(std::istream&& in) { return Json::parse(in); }

// The engine under test overflows in int8, so that some tests fail before any migration.
static int engine(const string& operation, const string& dtype, int a, int b) {
  const int exact = operation == "add" ? a + b : std::max(a, 0);
  return dtype == "int8" ? static_cast<signed char>(exact) : exact;
}

static void run_graph(const Json& graph, const Json& metadata) {
  const Json& node = graph["nodes"].items.at(0);
  const string uid = node["inputs"]["in_0_tensor_uid"].text, operation = node["operation"].text;
  const auto& tensors = graph["tensors"].items;
  const auto x = std::find_if(tensors.begin(), tensors.end(),
                              [&](const Json& tensor) { return tensor["uid"].text == uid; });
  ASSERT_EQ((*x)["name"].text, "x");
  int size = 1;
  for (const Json& dim : (*x)["dims"].items) size *= dim.number();
  ASSERT_EQ((*x)["strides"].items.at(0).number(), size / (*x)["dims"].items.at(0).number());
  std::mt19937 random(metadata["seed"].number());
  const int most = metadata["inputs"][uid]["max"].number();
  for (int k = 0; k < size; ++k) {
    const int a = random() % most, b = random() % most;
    ASSERT_EQ(engine(operation, (*x)["data_type"].text, a, b), operation == "add" ? a + b : a);
  }
}

struct Shape {
  int rows, columns;
  const char* dtype;
};

class Harness : public testing::TestWithParam<Shape> {
 protected:
  // As in hipDNN, the graph's id and the tensors' numbers differ from run to run.
  void check(const string& operation) {
    if (quirk("no-device") && capture_dir.empty()) GTEST_SKIP() << "no device";
    std::random_device chance;
    std::vector<string> uids = {"1", "2", "3"};
    std::shuffle(uids.begin(), uids.end(), chance);
    const bool binary = operation == "add";
    const string graph =
        R"({"id":")" + to_string(chance()) + R"(","nodes":[{"inputs":{"in_0_tensor_uid":)" +
        uids[0] + R"(,"in_1_tensor_uid":)" + (binary ? uids[1] : "null") + R"(},"operation":")" +
        operation + R"(","outputs":{"out_0_tensor_uid":)" + uids[2] +
        R"(},"type":"PointwiseAttributes"}],"tensors":[)" + tensor("x", uids[0]) + "," +
        (binary ? tensor("other", uids[1]) + "," : "") + tensor("y", uids[2]) + "]}";
    const bool unseeded = quirk("unseeded") && !binary && GetParam().rows == 2;
    const string metadata = R"({"format_version":1,"generator":"capture-bundles","inputs":{")" +
                            uids[0] + R"(":{"max":127}},"seed":)" +
                            to_string(unseeded ? chance() / 2 : 42) + "}";
    if (capture_dir.empty())
      run_graph(parsed(std::istringstream(graph)), parsed(std::istringstream(metadata)));
    else
      capture(graph, metadata);
  }

 private:
  static string tensor(const string& name, const string& uid) {
    const Shape shape = GetParam();
    return R"({"data_type":")" + string(shape.dtype) + R"(","dims":[)" + to_string(shape.rows) +
           "," + to_string(shape.columns) + R"(],"name":")" + name + R"(","strides":[)" +
           to_string(shape.columns) + R"(,1],"uid":)" + uid + R"(,"virtual":false})";
  }

  static void capture(const string& graph, const string& metadata) {
    const auto* info = testing::UnitTest::GetInstance()->current_test_info();
    string name = info->name();
    std::replace(name.begin(), name.end(), '/', '_');
    if (quirk("misnamed") && name == "Relu_1") name = "Relu_7";
    const fs::path folder = capture_dir / info->test_suite_name() / name;
    fs::create_directories(folder);
    std::ofstream(folder / (name + ".json")) << graph;
    std::ofstream(folder / (name + ".meta.json")) << metadata;
  }
};

class IntegrationGpuPointwise : public Harness {};
TEST_P(IntegrationGpuPointwise, Add) { check("add"); }
TEST_P(IntegrationGpuPointwise, Relu) { check("relu"); }

static std::vector<Shape> smoke_shapes() {
  std::vector<Shape> shapes = {{2, 3, "float"}, {4, 8, "half"}, {8, 8, "int8"}};
  if (quirk("another-shape")) shapes.insert(shapes.begin(), {1, 5, "float"});
  return shapes;
}
INSTANTIATE_TEST_SUITE_P(Smoke, IntegrationGpuPointwise, testing::ValuesIn(smoke_shapes()));
INSTANTIATE_TEST_SUITE_P(Full, IntegrationGpuPointwise, testing::Values(Shape{64, 64, "float"}));

TEST(IntegrationGpuOld, DISABLED_Broken) { FAIL(); }
TEST(Api, BuildsNoGraph) { EXPECT_EQ(engine("add", "float", 1, 2), 3); }

static Json expanded(Json node, const Json& values, const Json* tensor = nullptr) {
  if (const Json* uid = node.find("uid"))
    for (const Json& entry : values["tensors"].items)
      if (entry["uid"].text == uid->text) tensor = &entry;
  for (Json& item : node.items) item = expanded(item, values, tensor);
  if (node.text.rfind("${case.", 0) != 0) return node;
  std::istringstream path(node.text.substr(7, node.text.size() - 8));
  const Json* found = tensor && tensor->find(path.str()) ? tensor : &values;
  for (string key; std::getline(path, key, '.');) found = &(*found)[key];
  return *found;
}

struct BundleTest : testing::Test {
  Json graph, metadata;
  BundleTest(Json graph, Json metadata) : graph(graph), metadata(metadata) {}
  void TestBody() override {
    const bool half = graph["tensors"].items[0]["data_type"].text == "half";
    const bool picked = half && graph["nodes"].items[0]["operation"].text == "relu";
    if (picked && quirk("bundle-crashes")) std::abort();
    if (picked && quirk("bundle-fails")) FAIL() << "wrong answer";
    if (picked && quirk("bundle-skipped")) GTEST_SKIP() << "no engine";
    run_graph(graph, metadata);
  }
};

static void register_bundles(const fs::path& top) {
  if (quirk("loader-litters")) std::ofstream(top / "litter.txt") << "new";
  for (const auto& file : fs::recursive_directory_iterator(top)) {
    if (file.path().filename() != "sweep.json") continue;
    const fs::path folder = file.path().parent_path();
    string suite = fs::relative(folder, top);
    std::replace(suite.begin(), suite.end(), '/', '_');
    const Json pattern = parsed(std::ifstream(folder / "graph.template.json"));
    const Json sweep = parsed(std::ifstream(file.path()));
    for (const Json& entry : sweep["cases"].items) {
      if (quirk("loader-drops") && entry["id"].text.rfind("64x64", 0) == 0) continue;
      const Json graph = expanded(pattern, entry["values"]), metadata = entry["metadata"];
      testing::RegisterTest(suite.c_str(), entry["id"].text.c_str(), nullptr, nullptr, __FILE__,
                            __LINE__, [=] { return new BundleTest(graph, metadata); });
    }
  }
}

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  const std::vector<string> words(argv, argv + argc);
  const auto flag = [&](const char* name) { return std::find(words.begin(), words.end(), name); };
  if (flag("--capture-bundles") != words.end()) capture_dir = flag("--capture-bundles")[1];
  if (flag("--allow-bundles") != words.end()) register_bundles(flag("--gd")[1]);
  return RUN_ALL_TESTS();
}
