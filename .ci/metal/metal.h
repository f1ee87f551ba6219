// As much of Metal's library as naga's output needs.
// Vectors are structs of scalars, since a GPU's compiler also takes them apart.
#define kernel [[gnu::noinline]]
#define device
#define thread
#define threadgroup
#define constant const

template <class To, class From> To as_type(const From& value) { return __builtin_bit_cast(To, value); }

namespace metal {
using uint = unsigned;

template <class T, int N> struct Lanes;
template <class T> struct Lanes<T, 2> { T x, y; };
template <class T> struct Lanes<T, 3> { T x, y, z; };
template <class T> struct Lanes<T, 4> { T x, y, z, w; };

template <class T, int N> struct vec : Lanes<T, N> {
    vec() = default;
    vec(T all) { for (int i = 0; i < N; i++) (*this)[i] = all; }
    template <class U> explicit vec(const vec<U, N>& other) { for (int i = 0; i < N; i++) (*this)[i] = T(other[i]); }
    template <class... Parts> requires(sizeof...(Parts) > 1) vec(const Parts&... parts) {
        int at = 0;
        (put(at, parts), ...);
    }
    void put(int& at, T part) { (*this)[at++] = part; }
    template <int M> void put(int& at, const vec<T, M>& part) { for (int i = 0; i < M; i++) put(at, part[i]); }
    T& operator[](int i) { return ((T*)this)[i]; }
    T operator[](int i) const { return ((const T*)this)[i]; }
    template <int... I> vec<T, sizeof...(I)> swizzle() const { return {(*this)[I]...}; }
};

#define VECTORS(T) using T##2 = vec<T, 2>; using T##3 = vec<T, 3>; using T##4 = vec<T, 4>;
VECTORS(bool) VECTORS(int) VECTORS(uint) VECTORS(float)

template <class T> constexpr int width = 0;
template <class T, int N> constexpr int width<vec<T, N>> = N;
template <class T> T lane(T scalar, int) { return scalar; }
template <class T, int N> T lane(const vec<T, N>& vector, int i) { return vector[i]; }

// Defines `name` on vectors, and on a mix of vectors and scalars, from an expression for lane `i`.
#define BY_LANE(name, expression)                                                   \
    template <class... A> requires((width<A> | ...) > 0) auto name(const A&... a) { \
        int i = 0;                                                                  \
        vec<decltype(expression), (width<A> | ...)> result;                         \
        for (; i < (width<A> | ...); i++) result[i] = expression;                   \
        return result;                                                              \
    }
#define OPERATOR(op)                                                                            \
    template <class A, class B> requires((width<A> | width<B>) > 0)                             \
    auto operator op(const A& a, const B& b) {                                                  \
        vec<decltype(lane(a, 0) op lane(b, 0)), width<A> | width<B>> result;                    \
        for (int i = 0; i < (width<A> | width<B>); i++) result[i] = lane(a, i) op lane(b, i);   \
        return result;                                                                          \
    }
OPERATOR(+) OPERATOR(-) OPERATOR(*) OPERATOR(/) OPERATOR(%) OPERATOR(&) OPERATOR(|) OPERATOR(^) OPERATOR(<<)
OPERATOR(>>) OPERATOR(==) OPERATOR(!=) OPERATOR(<) OPERATOR(<=) OPERATOR(>) OPERATOR(>=)

template <int N> vec<bool, N> operator&(const vec<bool, N>& a, const vec<bool, N>& b) { return vec<bool, N>(a * b); }
template <int N> vec<bool, N> operator|(const vec<bool, N>& a, const vec<bool, N>& b) { return vec<bool, N>(a + b); }
template <int N> vec<float, N> operator-(const vec<float, N>& a) { return a * -1.0f; }
template <int N> vec<uint, N> operator~(const vec<uint, N>& a) { return a ^ ~0u; }
template <class T, int N> void operator-=(vec<T, N>& a, const vec<T, N>& b) { a = a - b; }

#define SCALAR template <class T> requires(width<T> == 0) T
#define FUNCTION(name, parameters, result) SCALAR name parameters { return result; } BY_LANE(name, name(lane(a, i)...))
FUNCTION(select, (T no, T yes, bool which), which ? yes : no)
FUNCTION(abs, (T x), __builtin_elementwise_abs(x))
inline float min(float x, float y) { return __builtin_fminf(x, y); }
inline float max(float x, float y) { return __builtin_fmaxf(x, y); }
FUNCTION(min, (T x, T y), x < y ? x : y)
FUNCTION(max, (T x, T y), x > y ? x : y)
FUNCTION(clamp, (T x, T low, T high), min(max(x, low), high))
FUNCTION(fma, (T x, T y, T z), __builtin_fmaf(x, y, z))
FUNCTION(mix, (T x, T y, T share), x + (y - x) * share)
FUNCTION(sqrt, (T x), __builtin_sqrtf(x))
FUNCTION(rsqrt, (T x), 1 / __builtin_sqrtf(x))
FUNCTION(exp, (T x), __builtin_expf(x))
FUNCTION(pow, (T x, T y), __builtin_powf(x, y))
FUNCTION(exp2, (T x), __builtin_exp2f(x))
FUNCTION(log, (T x), __builtin_logf(x))
FUNCTION(log2, (T x), __builtin_log2f(x))
FUNCTION(rint, (T x), __builtin_rintf(x))
FUNCTION(floor, (T x), __builtin_floorf(x))
FUNCTION(fract, (T x), x - floor(x))
FUNCTION(popcount, (T x), __builtin_popcount(x))
FUNCTION(clz, (T x), __builtin_clzg(x, 32))
FUNCTION(ctz, (T x), __builtin_ctzg(x, 32))

template <class T, int N> T dot(const vec<T, N>& a, const vec<T, N>& b) {
    T sum = a[0] * b[0];
    for (int i = 1; i < N; i++) sum += a[i] * b[i];
    return sum;
}
template <int N> bool any(const vec<bool, N>& a) { return dot(vec<int, N>(a), vec<int, N>(1)) > 0; }
template <int N> bool all(const vec<bool, N>& a) { return dot(vec<int, N>(a), vec<int, N>(1)) == N; }

template <int N> struct Matrix {
    float4 columns[N];
    float4& operator[](int i) { return columns[i]; }
    float4 operator[](int i) const { return columns[i]; }
    Matrix operator+(Matrix other) const {
        for (int i = 0; i < N; i++) other[i] = columns[i] + other[i];
        return other;
    }
    Matrix operator*(float factor) const {
        Matrix result;
        for (int i = 0; i < N; i++) result[i] = columns[i] * factor;
        return result;
    }
    Matrix() = default;
    Matrix(float4 first, auto... others) : columns{first, others...} {}
};
using float2x4 = Matrix<2>;
using float4x4 = Matrix<4>;
inline float4x4 transpose(float4x4 m) {
    float4x4 result;
    for (int i = 0; i < 4; i++) result.columns[i] = float4(m[0][i], m[1][i], m[2][i], m[3][i]);
    return result;
}
inline uint insert_bits(uint base, uint bits, uint offset, uint count) {
    uint mask = ((1ull << count) - 1) << offset;
    return (base & ~mask) | (bits << offset & mask);
}

inline uint extract_bits(uint bits, uint offset, uint count) { return (bits >> offset) & ((1ull << count) - 1); }

using atomic_uint = uint;
using atomic_int = int;
enum { memory_order_relaxed = __ATOMIC_RELAXED };
template <class T> T atomic_load_explicit(const T* at, int order) { return __atomic_load_n(at, order); }
#define ATOMIC(name, builtin) \
    auto atomic_##name##_explicit(auto* at, auto value, int order) { return __atomic_##builtin(at, value, order); }
ATOMIC(store, store_n) ATOMIC(exchange, exchange_n) ATOMIC(fetch_add, fetch_add) ATOMIC(fetch_or, fetch_or)
ATOMIC(fetch_min, fetch_min) ATOMIC(fetch_max, fetch_max)

// workgroup.h defines this. The line tells one barrier from another.
[[gnu::noinline]] void wait_at(int line);
#define threadgroup_barrier(flags) wait_at(__LINE__)
}

using metal::float2, metal::uint2, metal::uint3;
using half2 = metal::vec<_Float16, 2>;
using packed_char4 = metal::vec<signed char, 4>;

// A bound buffer, which converts to whatever type the kernel declares.
struct Memory {
    void* address;
    template <class T> operator T&() const { return *(T*)address; }
};
