// Just enough JSON for graph_tests.cpp: strings have no escapes, and the input is well formed.
#pragma once

#include <cctype>
#include <istream>
#include <stdexcept>
#include <string>
#include <vector>

struct Json {
  std::string text;               // Of a string, a number or a literal.
  std::vector<std::string> keys;  // Of an object.
  std::vector<Json> items;        // Of an object or an array.

  const Json* find(const std::string& key) const {
    for (size_t k = 0; k < keys.size(); ++k)
      if (keys[k] == key) return &items[k];
    return nullptr;
  }

  const Json& operator[](const std::string& key) const {
    if (const Json* found = find(key)) return *found;
    throw std::runtime_error("no " + key);
  }

  int number() const { return std::stoi(text); }

  static Json parse(std::istream& in) {
    Json value;
    const char first = (in >> std::ws).peek();
    if (first == '"') {
      std::getline(in.ignore(), value.text, '"');
    } else if (first == '{' || first == '[') {
      in.ignore();
      while ((in >> std::ws).good() && in.peek() != '}' && in.peek() != ']') {
        if (first == '{') {
          value.keys.push_back(parse(in).text);
          (in >> std::ws).ignore();
        }
        value.items.push_back(parse(in));
        if ((in >> std::ws).peek() == ',') in.ignore();
      }
      in.ignore();
    } else {
      while (std::isalnum(in.peek()) || in.peek() == '-' || in.peek() == '.') value.text += in.get();
    }
    return value;
  }
};
